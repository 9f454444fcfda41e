//! Composer projects with PHPUnit or Pest.

use anyhow::Result;

use super::ci::CiConfig;
use super::directory::Directory;
use super::toolchain::Toolchain;

pub(super) fn detect_toolchain(directory: &Directory, _: &CiConfig) -> Result<Option<Toolchain>> {
    if !directory.contains("composer.json") || !directory.contains_prefix("phpunit.") {
        return Ok(None);
    }
    let has_pest = directory.read_text("composer.json")?.contains("\"pestphp/pest\"");
    let phpstan = directory.contains_prefix("phpstan.").then_some("vendor/bin/phpstan analyse");
    let toolchain =
        Toolchain::new("php", if has_pest { "vendor/bin/pest" } else { "vendor/bin/phpunit" })
            .with_setup("composer install --no-interaction")
            .with_check("phpstan", phpstan)
            .with_check(
                "psalm",
                directory.contains_prefix("psalm.xml").then_some("vendor/bin/psalm"),
            );
    Ok(Some(toolchain))
}
