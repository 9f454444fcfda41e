//! Bundler projects with RSpec, Rails or `rake test`.

use anyhow::Result;

use super::ci::CiConfig;
use super::directory::Directory;
use super::toolchain::Toolchain;

pub(super) fn detect_toolchain(directory: &Directory, _: &CiConfig) -> Result<Option<Toolchain>> {
    if !directory.contains("Gemfile") || !directory.contains_any(&["spec", "test"]) {
        return Ok(None);
    }
    let test_command = if directory.contains("spec") {
        "bundle exec rspec"
    } else if directory.open_subdirectory("bin")?.contains("rails") {
        "bin/rails test"
    } else {
        "bundle exec rake test"
    };
    let toolchain = Toolchain::new("ruby", test_command)
        .with_setup("bundle config set --local path vendor/bundle && bundle install")
        .with_check("rubocop", directory.contains(".rubocop.yml").then_some("bundle exec rubocop"));
    Ok(Some(toolchain))
}
