use super::*;
use crate::fixtures::{Flaky, contains};

fn master(digit: &str) -> Keyring {
    Keyring::master_key(&digit.repeat(64)).unwrap()
}

fn keys(file: &KeyFile) -> Vec<Result<[u8; 32]>> {
    (1..=3).map(|stream| file.key(stream).map(|key| *key.bytes())).collect()
}

#[test]
fn a_crash_at_any_step_of_a_rewrapping_leaves_every_key_in_one_file() {
    let entropy = &mut Entropy::new(Some(1)).unwrap();
    for old in [Keyring::none(), master("a")] {
        let start = Flaky::default();
        let wrapping = old.new_wrapping(entropy).unwrap();
        let file = KeyFile::create(&start, Secrets::generate(entropy), wrapping, entropy).unwrap();
        file.provide(3, entropy).and_then(|_| file.destroy(&[2])).unwrap();
        start.sync().unwrap();
        let expected = keys(&file);
        let old_slot = file.stored(1).unwrap();
        assert_eq!((expected[0].is_ok(), &expected[1]), (true, &Err(LogError::Erased)));

        let mut seen = [false; 2];
        for changes in 0.. {
            let disk = start.restarted(false);
            let file = KeyFile::open(&disk, &old).unwrap().unwrap();
            let old_blocks = file.file.clone();
            disk.fail_after(changes);
            let is_done = file.rewrap(&disk, master("b").new_wrapping(entropy).unwrap(), entropy, || Ok(())).is_ok();
            for power_lost in [false, true] {
                let disk = disk.restarted(power_lost);
                KeyFile::discard_unfinished(&disk).unwrap();
                let by_old = KeyFile::open(&disk, &old);
                let is_new = by_old.is_err();
                assert_eq!(keys(&by_old.or_else(|_| KeyFile::open(&disk, &master("b"))).unwrap().unwrap()), expected);
                let files = disk.files();
                assert!(files.get(NEXT).is_none_or(Vec::is_empty) && (is_new || !is_done), "{changes}");
                assert_eq!(contains(&files[FILE], &old_slot), !is_new, "{changes}");
                seen[usize::from(is_new)] = true;
            }
            if is_done {
                let mut left = vec![1; old_blocks.size().unwrap() as usize];
                old_blocks.read(0, &mut left).unwrap();
                assert!(left.iter().all(|byte| *byte == 0));
                break;
            }
        }
        assert_eq!(seen, [true; 2]);
    }
}

#[test]
fn a_wrapped_key_opens_only_in_its_place_and_is_gone_once_destroyed() {
    let entropy = &mut Entropy::new(Some(1)).unwrap();
    let disk = Flaky::default();
    let wrapping = master("a").new_wrapping(entropy).unwrap();
    let file = KeyFile::create(&disk, Secrets::generate(entropy), wrapping, entropy).unwrap();
    assert_eq!(KeyFile::is_in_use(&disk), Ok(false));
    file.provide(2, entropy).unwrap();
    let stored = file.stored(1).unwrap();
    for clear in [file.key(1).unwrap(), file.secrets.ledger.clone(), file.secrets.index.clone()] {
        assert!(!contains(&disk.files()[FILE], clear.bytes()));
    }

    file.write(2..3, &mut |_| Ok(stored.clone())).unwrap();
    assert_eq!(file.key(2).err(), Some(LogError::BadKey { stream: 2 }));
    file.destroy(&[1, 2]).unwrap();
    assert!(stored[4..].chunks(8).all(|piece| !contains(&disk.files()[FILE], piece)));
}
