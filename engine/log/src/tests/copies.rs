//! What is taken for a copy of a ledger, and what is not.

use std::{fs, path::Path};

use projections::Lookup;

use crate::{
    audit::{Keys, migrate, reindex},
    fixtures::*,
    read::Reader,
    write::Log,
};

async fn begin(log: &Log) {
    Scribe::open(log, "trip", 9000).await.unwrap().send("flights", "pay").await.unwrap();
}

/// Does what a copy made before now would not know of.
async fn go_on(log: &Log) {
    let mut trip = Scribe::load(log, "trip").await.unwrap();
    let position = trip.complete("context").await.unwrap().position;
    assert!(log.mark_unsent(&trip.cursor, &trip.state.turns()[0]).is_none_or(|mark| mark.clear(position)));
}

/// Opens and closes the ledger, and says whether that restored it.
async fn is_restored(dir: &Path) -> bool {
    let foreseen = Reader::open(dir).unwrap();
    let foreseen = foreseen.copy_sign().unwrap().is_some() || foreseen.is_backup().unwrap();
    let log = open(dir).await;
    let mut trip = Scribe::load(&log, "trip").await.unwrap();
    let restored = log.load("trip").await.unwrap().restored;
    trip.write(Vec::new()).await.unwrap();
    log.close().await;
    assert_eq!(foreseen, restored);
    restored
}

#[tokio::test]
async fn a_running_ledger_is_no_copy_to_its_own_reader() {
    let dir = tempfile::tempdir().unwrap();
    let log = open(dir.path()).await;
    assert_eq!(log.reader().copy_sign(), Ok(None));
}

/// Stops the writer with no orderly close.
async fn kill(log: Log) {
    log.reader().storage().store.append(&mut |_| Err(crate::error::LogError::Closed)).unwrap_err();
    log.close().await;
}

#[cfg(unix)]
fn shell(dir: &Path, script: &str) {
    assert!(std::process::Command::new("sh").args(["-ec", script]).current_dir(dir).status().unwrap().success());
}

#[cfg(unix)]
#[tokio::test]
async fn every_way_of_copying_the_files_gives_a_restore_and_only_one() {
    // What is done while the original has a turn to send, and what is done once it has stopped.
    let ways = [
        ("cp -R live used", ""),
        ("cp -Rp live used", ""),
        ("tar cf saved.tar live", "rm -r live; tar xf saved.tar; mv live used"),
        ("tar cf saved.tar live", "tar xf saved.tar; mv live used"),
        ("cp -R live saved", "cp saved/* live; mv live used"),
        ("cp -Rp live saved", "cp -p saved/* live; mv live used"),
        ("cp -Rp live saved", "cp -p saved/log.redb saved/journal live; mv live used"),
        ("cp -R live saved", "cp saved/log.redb saved/journal live; mv live used"),
        ("mkdir used; cp live/log.redb live/journal live/keys used", ""),
    ];
    for (before, after) in ways {
        for (copied_at_rest, is_killed) in [(false, false), (false, true), (true, false), (true, true)] {
            let dir = tempfile::tempdir().unwrap();
            let mut log = open(&dir.path().join("live")).await;
            begin(&log).await;
            if copied_at_rest {
                log.close().await;
            }
            shell(dir.path(), before);
            if copied_at_rest {
                log = open(&dir.path().join("live")).await;
            }
            go_on(&log).await;
            if is_killed {
                kill(log).await;
            } else {
                log.close().await;
            }
            shell(dir.path(), after);
            let case = format!("{before}; {after}; at rest {copied_at_rest}, killed {is_killed}");
            assert!(is_restored(&dir.path().join("used")).await, "{case}");
            assert!(!is_restored(&dir.path().join("used")).await, "{case}");
        }
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_original_is_not_taken_for_a_copy() {
    let harmless = ["mv live used", "ln -s live used", "cp -Rp live other; tar cf other.tar live; mv live used"];
    let at_rest = ["chmod -R g+r live; chown -R $(id -u) live; mv live used", "mkdir used; ln live/* used; rm -r live"];
    let cases = harmless.into_iter().flat_map(|script| [(script, true), (script, false)]);
    for (script, is_killed) in cases.chain(at_rest.map(|script| (script, false))) {
        let dir = tempfile::tempdir().unwrap();
        let log = open(&dir.path().join("live")).await;
        begin(&log).await;
        if is_killed {
            kill(log).await;
        } else {
            log.close().await;
        }
        shell(dir.path(), script);
        assert!(!is_restored(&dir.path().join("used")).await, "{script}; killed {is_killed}");
        reindex(dir.path().join("used")).await.unwrap();
        migrate(dir.path().join("used"), dir.path().join("moved")).await.unwrap();
        assert!(!is_restored(&dir.path().join("moved")).await, "{script}; killed {is_killed}");
    }
}

#[tokio::test]
async fn of_two_hard_linked_directories_the_one_used_second_is_restored() {
    let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let log = open(dirs[0].path()).await;
    begin(&log).await;
    log.close().await;
    for name in files(dirs[0].path()).keys() {
        fs::hard_link(dirs[0].path().join(name), dirs[1].path().join(name)).unwrap();
    }
    assert_eq!([is_restored(dirs[1].path()).await, is_restored(dirs[0].path()).await], [false, true]);
}

#[cfg(unix)]
#[tokio::test]
async fn no_upkeep_makes_a_copy_pass_for_the_original() {
    for upkeep in ["reindex", "migrate", "backup"] {
        let dir = tempfile::tempdir().unwrap();
        let live = dir.path().join("live");
        let next = dir.path().join("next");
        let log = open(&live).await;
        begin(&log).await;
        shell(dir.path(), "cp -Rp live saved");
        Scribe::load(&log, "trip").await.unwrap().complete("context").await.unwrap();
        kill(log).await;
        shell(dir.path(), "cp -p saved/* live");
        match upkeep {
            "reindex" => reindex(&live).await.map(|_| fs::rename(&live, &next).unwrap()).unwrap(),
            "migrate" => drop(migrate(&live, &next).await.unwrap()),
            _ => drop(Reader::open(&live).unwrap().backup(&next, Keys::With).unwrap()),
        }
        assert!(is_restored(&next).await, "{upkeep}");
    }
}

#[tokio::test]
async fn a_snapshot_is_told_from_a_restart_by_where_it_is_mounted() {
    // Whether the ledger was closed, the machine, boot and device that it is found on, and whether it is restored.
    let cases = [
        (false, ("here", "first", 1), false),
        (false, ("here", "first", 2), true),
        (false, ("here", "second", 1), true),
        (false, ("there", "second", 1), true),
        // A new container on the same kernel.
        (false, ("there", "first", 1), false),
        (true, ("here", "first", 1), false),
        (true, ("here", "first", 2), true),
        (true, ("here", "second", 1), false),
        (true, ("here", "second", 2), false),
        (true, ("there", "second", 1), true),
    ];
    for case @ (is_closed, (machine, boot, device), restored) in cases {
        let disk = Flaky::default().mounted("here", "first", 1);
        let log = disk.open(1).await.unwrap();
        begin(&log).await;
        if is_closed {
            log.close().await;
        }
        let log = disk.mounted(machine, boot, device).open(2).await.unwrap();
        assert_eq!(log.load("trip").await.unwrap().restored, restored, "{case:?}");
    }
}

#[tokio::test]
async fn crashes_while_opening_neither_cause_a_restore_nor_lose_one() {
    let first = Flaky::default();
    let log = first.open(1).await.unwrap();
    begin(&log).await;
    for is_copy in [false, true] {
        for changes in 0.. {
            let mut disk = first.mounted("", "", is_copy.into());
            let mut opened = true;
            // The second crash meets whatever the first has left half done.
            for seed in [2, 3] {
                disk.fail_after(changes);
                let log = disk.open(seed).await;
                opened &= log.is_ok();
                disk = disk.restarted(false);
            }
            assert_eq!(disk.open(4).await.unwrap().load("trip").await.unwrap().restored, is_copy, "{changes}");
            if opened {
                break;
            }
        }
    }
}
