//! Checks that forge clients and the pull-request layer depend on each other only through
//! `ForgeClient`.

use std::path::Path;

#[test]
fn clients_and_pull_request_layer_do_not_import_each_other() {
    let policy_paths = ["crate::unit", "forge::pull_request", "super::pull_request"];
    let client_paths = ["github::", "octocrab", "http::"];
    for (directory, forbidden_paths) in
        [("client", policy_paths), ("github", policy_paths), ("pull_request", client_paths)]
    {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/forge").join(directory);
        for entry in std::fs::read_dir(directory).unwrap() {
            let file = entry.unwrap().path();
            let source = std::fs::read_to_string(&file).unwrap();
            for path in forbidden_paths {
                assert!(!source.contains(path), "{} uses {path}", file.display());
            }
        }
    }
}
