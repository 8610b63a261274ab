//! Runs the target that `FUZZ_TARGET` names, after putting its samples into the directory `FUZZ_CORPUS`.
#![no_main]

use std::{env, fs, panic, path::PathBuf, sync::OnceLock};

use a2a_ledger_simulator::fuzz::TARGETS;

static RUN: OnceLock<fn(&[u8])> = OnceLock::new();

fn prepare() {
    let name = env::var("FUZZ_TARGET").expect("run this through fuzz.sh");
    let corpus = PathBuf::from(env::var_os("FUZZ_CORPUS").expect("run this through fuzz.sh"));
    let target = TARGETS.iter().find(|target| target.name == name).expect("there is no such target");
    for (index, sample) in (target.samples)().into_iter().enumerate() {
        fs::write(corpus.join(format!("sample-{index}")), sample).expect("the corpus is writable");
    }
    RUN.get_or_init(|| target.run);
    // libFuzzer's hook would abort on the panics in redb that the engine catches. One that escapes still aborts.
    drop(panic::take_hook());
}

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| RUN.wait()(input));
