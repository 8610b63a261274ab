//! Holds the boundaries that the compiler cannot: those between the folders of one crate.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex_lite::Regex;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Each crate's folders. One may import only those before it.
const LAYERS: [(&str, &str); 3] = [
    (
        "engine/src",
        "error check tokens keys checkpoints view record telemetry semantic runtime audit replay report api request simulation testing server host gateway console",
    ),
    ("engine/log/src", "error metric store format place read write audit simulation"),
    ("engine/wire/src", "sync recent agent model codec secrets client"),
];

/// The Rust files under a path, apart from tests, each with its code.
fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    let name = path.file_stem().unwrap().to_str().unwrap();
    if ["tests", "fixtures", "target"].contains(&name) {
        return Vec::new();
    }
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return Vec::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    vec![(path.to_owned(), lines.filter(|line| !line.trim_start().starts_with("//")).collect())]
}

/// The first name of each path that starts at the crate's root.
fn imports(code: &str) -> Vec<String> {
    let name = Regex::new(r"^\s*(\w+)").unwrap();
    let mut found = Vec::new();
    for path in code.split("crate::").skip(1) {
        let mut starts = vec![0];
        let mut depth = 0;
        for (at, c) in path.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            if depth <= 0 {
                break;
            }
            starts.extend((depth == 1 && "{,".contains(c)).then_some(at + 1));
        }
        found.extend(starts.into_iter().filter_map(|at| Some(name.captures(&path[at..])?[1].to_owned())));
    }
    found
}

#[test]
fn imports_run_one_way_and_never_through_a_crates_root() {
    assert_eq!(imports("use crate::{a::{b, c}, D}; f(crate::e::g(), h)"), ["a", "D", "e"]);
    let mut wrong = Vec::new();
    for (source, layers) in LAYERS {
        let source = Path::new(ROOT).join(source);
        let rank = |name: &str| layers.split(' ').position(|layer| layer == name);
        for (path, code) in sources(&source) {
            let path = path.strip_prefix(&source).unwrap();
            let folder = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
            assert!(folder == "lib" || rank(folder).is_some(), "{folder} has no place among the layers");
            let is_allowed = |import: &String| rank(import).is_some_and(|it| Some(it) <= rank(folder));
            wrong.extend(imports(&code).into_iter().filter(|it| !is_allowed(it)).map(|it| (path.to_owned(), it)));
        }
    }
    assert_eq!(wrong, []);
}

#[test]
fn no_item_is_hidden_from_the_documentation() {
    let all = ["cli", "engine", "projections"].map(|folder| sources(&Path::new(ROOT).join(folder))).concat();
    assert!(all.len() > 100);
    let hiding: Vec<_> = all.iter().filter(|(_, code)| code.contains("doc(hidden)")).map(|(path, _)| path).collect();
    assert!(hiding.is_empty(), "{hiding:?}");
}
