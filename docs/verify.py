"""Checks a2a-ledger's checkpoints, bundles and consistency proofs, as format.md describes them.

It needs Python 3.11 and the package `cryptography`. KEY is the ledger's public key, in hexadecimal.

    verify.py checkpoint  KEY CHECKPOINT
    verify.py bundle      KEY CHECKPOINT BUNDLE
    verify.py consistency KEY OLD_CHECKPOINT NEW_CHECKPOINT PROOF

It exits with 0 if the evidence holds, 1 if it does not, and 2 if it was called wrongly.
"""

import json
import re
import struct
import sys
from base64 import b64decode, b64encode
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

Json = dict[str, Any]


class Tree(NamedTuple):
    ledger: bytes
    size: int
    root: bytes


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def digest(*parts: bytes) -> bytes:
    return sha256(b"".join(parts)).digest()


def parse(text: bytes) -> Json:
    def unique(members: list[tuple[str, Any]]) -> Json:
        require(len(dict(members)) == len(members), "a member is given twice")
        return dict(members)

    return dict(json.loads(text, object_pairs_hook=unique))


def exactly(value: Json, names: str) -> Json:
    """A member that is not checked could say anything, so there must be no others."""
    require(value.keys() == set(names.split()), f"expected exactly these members: {names}")
    return value


def unhex(text: str, length: int = 32) -> bytes:
    require(re.fullmatch(f"[0-9a-f]{{{2 * length}}}", text), f"expected {length} bytes in hexadecimal")
    return bytes.fromhex(text)


def number(value: object) -> int:
    if type(value) is not int or not 0 <= value < 2**64:
        raise ValueError("expected a whole number")
    return value


def milliseconds(time: str) -> int:
    require(re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", time), "expected a time")
    return (datetime.fromisoformat(time) - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


def check_signature(key: bytes, signature: bytes, text: str, what: str) -> None:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, text.encode())
    except InvalidSignature:
        raise ValueError(f"{what} does not match its signature") from None


def check_checkpoint(key: bytes, checkpoint: Json) -> Tree:
    require(checkpoint["format"] == "a2a-ledger checkpoint 2", "the checkpoint is not of format 2")
    exactly(checkpoint, "format ledger position hash time public_key signature note verifier_key")
    require(unhex(checkpoint["public_key"]) == key, "the checkpoint has another signer")
    tree = Tree(unhex(checkpoint["ledger"], 16), number(checkpoint["position"]), unhex(checkpoint["hash"]))
    statement = "".join(f"{checkpoint[name]}\n" for name in ["format", "ledger", "position", "hash", "time"])
    check_signature(key, unhex(checkpoint["signature"], 64), statement, "the checkpoint")

    origin = f"a2a-ledger/{tree.ledger.hex()}"
    typed_key = b"\x01" + key
    key_id = digest(origin.encode(), b"\n", typed_key)[:4]
    text = f"{origin}\n{tree.size}\n{b64encode(tree.root).decode()}\n"
    signature = b64decode(checkpoint["note"].split(" ")[-1])[4:]
    note = f"{text}\n\N{EM DASH} {origin} {b64encode(key_id + signature).decode()}\n"
    require(checkpoint["note"] == note, "the note does not match the checkpoint")
    check_signature(key, signature, text, "the note")
    verifier_key = f"{origin}+{key_id.hex()}+{b64encode(typed_key).decode()}"
    require(checkpoint["verifier_key"] == verifier_key, "the verifier key is not the ledger's")
    return tree


def split(size: int) -> int:
    """The largest power of two that is less than size."""
    return 1 << ((size - 1).bit_length() - 1)


def root_from_leaf(leaf: bytes, index: int, size: int, proof: list[bytes]) -> bytes:
    """RFC 6962, section 2.1.1."""
    require((size == 1) == (not proof), "a proof has the wrong length")
    if size == 1:
        return leaf
    left = split(size)
    if index < left:
        return digest(b"\x01", root_from_leaf(leaf, index, left, proof[:-1]), proof[-1])
    return digest(b"\x01", proof[-1], root_from_leaf(leaf, index - left, size - left, proof[:-1]))


def both_roots(old: int, new: int, proof: list[bytes]) -> tuple[bytes, bytes]:
    """RFC 6962, section 2.1.2. The proof starts with the last subtree that the two trees share."""
    require(proof and (old == new) == (len(proof) == 1), "the proof has the wrong length")
    if old == new:
        return proof[0], proof[0]
    left = split(new)
    if old <= left:
        before, after = both_roots(old, left, proof[:-1])
        return before, digest(b"\x01", after, proof[-1])
    before, after = both_roots(old - left, new - left, proof[:-1])
    return digest(b"\x01", proof[-1], before), digest(b"\x01", proof[-1], after)


def check_consistency(old: Tree, new: Tree, document: Json) -> None:
    exactly(document, "format from to proof")
    require(document["format"] == "a2a-ledger consistency 2", "this is not a consistency proof")
    require(old.ledger == new.ledger, "the checkpoints are of different ledgers")
    require(old.size == number(document["from"]) <= number(document["to"]) == new.size, "it is for other checkpoints")
    proof = [unhex(text) for text in document["proof"]]
    if old.size == 0:
        require(document["proof"] == [] and old.root == digest(), "the proof does not fit an empty log")
    else:
        # If the old tree is itself a subtree of the new, the proof leaves it out.
        shared = [old.root] if old.size == new.size or old.size.bit_count() == 1 else []
        require(both_roots(old.size, new.size, shared + proof) == (old.root, new.root), "the histories differ")
    print(f"The log of {new.size} records begins with the log of {old.size}.")


def check_conversation(tree: Tree, is_full: bool, conversation: Json, lines: Iterator[bytes]) -> int:
    """Checks a conversation's records, and says how many have a text that is not bound to the tree."""
    exactly(conversation, "stream records id" if is_full else "stream records")
    stream = number(conversation["stream"])
    require(number(conversation["records"]) > 0, "a conversation has no records")
    parent = digest(tree.ledger, struct.pack(">Q", stream))
    previous = 0
    unbound = 0
    for seq in range(1, conversation["records"] + 1):
        start, has_body, rest = next(lines, b"").partition(b',"body":')
        require(bool(has_body) == is_full and rest.endswith(b"}}") == is_full, "expected a record")
        body = rest[:-2]
        record = exactly(parse(start + b"}}" if is_full else start), "record")["record"]
        version = number(record["version"])
        members = "version position seq time link proof"
        require(version in (1, 2) and number(record["seq"]) == seq, f"record {seq} of #{stream} is missing")
        position = number(record["position"])
        require(previous < position <= tree.size, f"record {position} is out of place")
        header = struct.pack(">BBQQQQQ", version, 1, position, stream, seq, previous, milliseconds(record["time"]))
        link = unhex(record["link"])

        if is_full:
            step = json.loads(body)
            require(seq > 1 or step["events"][0]["opened"]["id"] == conversation["id"], "the id is not the records'")
            named = [(content["sha256"], content["length"]) for content in step.get("contents", [])]
            texts = [text.encode() for text in record.get("contents", [])]
            require(
                named == [(digest(text).hex(), len(text)) for text in texts], f"record {position} has other contents"
            )
            members += " contents" if named else ""
            unbound += version == 1
        if is_full and version == 2:
            members += " salt ciphertext_hash"
            commitment = digest(unhex(record["salt"]), digest(body))
            sealed = digest(commitment, unhex(record["ciphertext_hash"]))
            require(digest(parent, header, sealed) == link, f"record {position} does not match its link")

        proof = [unhex(text) for text in exactly(record, members)["proof"]]
        root = root_from_leaf(digest(b"\x00", header, link), position - 1, tree.size, proof)
        require(root == tree.root, f"record {position} is not in the checkpoint's tree")
        parent = link
        previous = position
    return unbound


def check_bundle(key: bytes, tree: Tree, data: bytes) -> None:
    *signed, last = [line.rstrip() for line in data.removeprefix(b"\xef\xbb\xbf").split(b"\n") if line.strip()]
    lines = iter(signed)
    heading = exactly(parse(next(lines, b"")), "bundle")["bundle"]
    require(heading["format"] == "a2a-ledger bundle 2" and "checkpoint" in heading, "the bundle has no proofs")
    exactly(heading, "format ledger public_key time detail checkpoint")
    require(check_checkpoint(key, heading["checkpoint"]) == tree, "the bundle's proofs are for another checkpoint")
    is_as_signed = all(heading[name] == heading["checkpoint"][name] for name in ["ledger", "public_key", "time"])
    require(is_as_signed and heading["detail"] in ("full", "redacted"), "the heading does not match its checkpoint")
    statement = f"{heading['format']}\n" + digest(*(line + b"\n" for line in signed)).hex() + "\n"
    check_signature(key, unhex(exactly(parse(last), "signature")["signature"], 64), statement, "the bundle")

    conversations: list[Json] = []
    unbound = 0
    for line in lines:
        conversation = exactly(parse(line), "conversation")["conversation"]
        require(not conversations or conversation["stream"] > conversations[-1]["stream"], "streams are out of order")
        unbound += check_conversation(tree, heading["detail"] == "full", conversation, lines)
        conversations.append(conversation)
    require(conversations, "the bundle has no conversation")

    for conversation in conversations:
        name = json.dumps(conversation["id"]) if "id" in conversation else f"#{conversation['stream']}"
        print(f"Conversation {name}: its first {conversation['records']} records are in the tree, with none missing.")
    print("It cannot show:")
    print("  That a conversation has no later records, before the checkpoint or after it.")
    print("  That the ledger has no other conversation on the same matter or person.")
    if unbound:
        print(f"  That the clear text of format 1 records is what was stored ({unbound} here). It is only signed.")


def main(arguments: list[str]) -> int:
    def tree_in(key: str, path: str) -> Tree:
        return check_checkpoint(unhex(key.lower()), parse(Path(path).read_bytes()))

    try:
        match arguments:
            case ["checkpoint", key, checkpoint]:
                print(f"The key signed a log of {tree_in(key, checkpoint).size} records.")
            case ["bundle", key, checkpoint, bundle]:
                check_bundle(unhex(key.lower()), tree_in(key, checkpoint), Path(bundle).read_bytes())
            case ["consistency", key, old, new, proof]:
                check_consistency(tree_in(key, old), tree_in(key, new), parse(Path(proof).read_bytes()))
            case _:
                print(__doc__, file=sys.stderr)
                return 2
    except (ValueError, OSError) as problem:
        print(f"Refused: {problem}", file=sys.stderr)
        return 1
    except (LookupError, TypeError, AttributeError, RecursionError, struct.error) as problem:
        print(f"Refused: a file is not in its form ({problem!r})", file=sys.stderr)
        return 1
    print("Verified.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
