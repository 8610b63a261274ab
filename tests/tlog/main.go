// Checks our notes and proofs with the packages behind Go's checksum database.
//
// Usage: tlog OLD_CHECKPOINT NEW_CHECKPOINT CONSISTENCY_PROOF BUNDLE
//
// The bundle's proofs are against the new checkpoint. It prints how many records it found in the tree.
package main

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type line struct {
	Conversation *struct{ Stream int64 }
	Record       *struct {
		Version       byte
		Position, Seq int64
		Time          time.Time
		Link          string
		Proof         []string
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func hashes(texts []string) []tlog.Hash {
	all := make([]tlog.Hash, len(texts))
	for i, text := range texts {
		copy(all[i][:], must(hex.DecodeString(text)))
	}
	return all
}

// openCheckpoint takes the tree from the signed note alone.
func openCheckpoint(path string) tlog.Tree {
	var checkpoint struct {
		Note        string
		VerifierKey string `json:"verifier_key"`
	}
	check(json.Unmarshal(must(os.ReadFile(path)), &checkpoint))
	verifier := must(note.NewVerifier(checkpoint.VerifierKey))
	lines := strings.Split(must(note.Open([]byte(checkpoint.Note), note.VerifierList(verifier))).Text, "\n")
	if len(lines) != 4 || lines[0] != verifier.Name() {
		log.Fatal("the note is not a checkpoint of this log")
	}
	return tlog.Tree{N: must(strconv.ParseInt(lines[1], 10, 64)), Hash: must(tlog.ParseHash(lines[2]))}
}

func checkBundle(path string, tree tlog.Tree) (records int) {
	var stream, previous int64
	for decoder := json.NewDecoder(must(os.Open(path))); decoder.More(); {
		var next line
		check(decoder.Decode(&next))
		if next.Conversation != nil {
			stream = next.Conversation.Stream
			previous = 0
		}
		if record := next.Record; record != nil {
			leaf := bytes.NewBuffer([]byte{record.Version, 1})
			numbers := []int64{record.Position, stream, record.Seq, previous, record.Time.UnixMilli()}
			check(binary.Write(leaf, binary.BigEndian, numbers))
			leaf.Write(must(hex.DecodeString(record.Link)))
			index := record.Position - 1
			check(tlog.CheckRecord(hashes(record.Proof), tree.N, tree.Hash, index, tlog.RecordHash(leaf.Bytes())))
			previous = record.Position
			records++
		}
	}
	return records
}

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: tlog OLD_CHECKPOINT NEW_CHECKPOINT CONSISTENCY_PROOF BUNDLE")
	}
	earlier := openCheckpoint(os.Args[1])
	later := openCheckpoint(os.Args[2])
	var consistency struct{ Proof []string }
	check(json.Unmarshal(must(os.ReadFile(os.Args[3])), &consistency))
	check(tlog.CheckTree(hashes(consistency.Proof), later.N, later.Hash, earlier.N, earlier.Hash))
	fmt.Println(checkBundle(os.Args[4], later))
}
