//! Makefiles with a `test` or `check` target.

use anyhow::Result;

use super::directory::Directory;
use super::toolchain::Toolchain;

pub(super) fn detect_toolchain(root: &Directory) -> Result<Option<Toolchain>> {
    let name = ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| root.contains(name));
    let Some(name) = name else { return Ok(None) };
    let makefile = root.read_text(name)?;
    let find_target = |target: &str| {
        let mut rules = makefile.lines().filter_map(|line| line.split_once(':'));
        rules
            .any(|(name, rest)| name.trim_end() == target && !rest.starts_with('='))
            .then(|| format!("make {target}"))
    };
    let test_command = find_target("test").or_else(|| find_target("check"));
    Ok(test_command
        .map(|test| Toolchain::new("make", test).with_check("lint", find_target("lint"))))
}
