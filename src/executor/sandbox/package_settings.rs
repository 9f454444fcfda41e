//! Generates a child's package manager settings from the user's, without their credentials.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use url::Url;

use super::policy::SandboxPolicy;
use super::private_home::PrivateHome;
use super::settings_filter::{
    Format, References, filter_settings, filter_text, is_kept_key, may_contain_credential,
};
use super::toolchains::allow_if_present;
use crate::executor::file_system;
use crate::home::{get_home_directory, resolve_user_directory};

const MAVEN: Format =
    Format::Xml { root: "settings", elements: &["mirrors", "profiles", "activeProfiles"] };
const NUGET: Format = Format::Xml {
    root: "configuration",
    elements: &["packageSources", "disabledPackageSources", "packageSourceMapping"],
};

/// By path relative to the home directory.
const SETTINGS_FILES: &[(&str, Format)] = &[
    (".bundle/config", Format::Yaml),
    (".bunfig.toml", Format::Toml(&[])),
    (".cargo/config", Format::Toml(&["net"])),
    (".cargo/config.toml", Format::Toml(&["net"])),
    (".composer/config.json", Format::Json),
    (".condarc", Format::Yaml),
    (".config/composer/config.json", Format::Json),
    (".config/git/config", Format::Ini),
    (".config/go/env", Format::Ini),
    (".config/mise/config.toml", Format::Toml(&["tools", "settings", "alias"])),
    (".config/pip/pip.conf", Format::Ini),
    (".config/pnpm/config.yaml", Format::Yaml),
    (".config/pypoetry/config.toml", Format::Toml(&["virtualenvs"])),
    (".config/uv/uv.toml", Format::Toml(&[])),
    (".gemrc", Format::Yaml),
    (".gradle/gradle.properties", Format::Ini),
    (".gradle/init.gradle", Format::Script),
    (".gradle/init.gradle.kts", Format::Script),
    (".m2/settings.xml", MAVEN),
    (".npmrc", Format::Ini),
    (".nuget/NuGet/NuGet.Config", NUGET),
    (".pip/pip.conf", Format::Ini),
    (".yarnrc", Format::Ini),
    (".yarnrc.yml", Format::Yaml),
    ("Library/Application Support/go/env", Format::Ini),
    ("Library/Application Support/pip/pip.conf", Format::Ini),
];

/// Variables that override the location of a settings file.
const FILE_VARIABLES: [(&str, &str); 6] = [
    ("GIT_CONFIG_GLOBAL", ".gitconfig"),
    ("GOENV", ".config/go/env"),
    ("NPM_CONFIG_USERCONFIG", ".npmrc"),
    ("npm_config_userconfig", ".npmrc"),
    ("PIP_CONFIG_FILE", ".config/pip/pip.conf"),
    ("UV_CONFIG_FILE", ".config/uv/uv.toml"),
];

/// Variables that override the location of a directory of settings files.
const DIRECTORY_VARIABLES: [(&str, &str); 3] =
    [("CARGO_HOME", ".cargo"), ("GRADLE_USER_HOME", ".gradle"), ("XDG_CONFIG_HOME", ".config")];

/// The prefixes of the variables that configure a package manager or TLS.
const VARIABLE_PREFIXES: &[&str] = &[
    "BUN_",
    "BUNDLE_",
    "CARGO_",
    "COMPOSER_",
    "CONDA_",
    "COREPACK_",
    "GIT_SSL_",
    "GOPROXY",
    "GOSUMDB",
    "MAVEN_",
    "MISE_",
    "NIX_SSL_",
    "NODE_",
    "NPM_",
    "NUGET_",
    "PIP_",
    "PNPM_",
    "POETRY_",
    "RUSTUP_",
    "SSL_",
    "UV_",
    "YARN_",
];

/// Tools read these in every ancestor of the working directory, and fail if one is unreadable.
const INHERITED_FILES: &[&str] = &[
    ".browserslistrc",
    ".cargo/config",
    ".cargo/config.toml",
    ".clang-format",
    ".clippy.toml",
    ".config/mise/config.toml",
    ".editorconfig",
    ".eslintrc.json",
    ".golangci.yaml",
    ".golangci.yml",
    ".mise.toml",
    ".npmrc",
    ".prettierrc",
    ".prettierrc.json",
    ".rubocop.yml",
    ".ruff.toml",
    ".rustfmt.toml",
    ".shellcheckrc",
    ".yarnrc",
    ".yarnrc.yml",
    "global.json",
    "go.work",
    "mise.toml",
    "package.json",
    "pyproject.toml",
    "rustfmt.toml",
    "tsconfig.json",
];

/// The hosts that the user's package settings name.
#[derive(Debug, Default)]
pub(crate) struct PackageSettings {
    /// Registries and mirrors, without credentials.
    pub urls: Vec<Url>,
    /// No generated file contains it, because children use the supervisor's proxy.
    pub proxy: Option<Url>,
}

impl PackageSettings {
    /// Adds the generated files to `home`, and allows the certificates that they name. Removes the
    /// registry credentials from each variable of `env` for which `is_exempt` is false.
    pub(crate) fn generate(
        policy: &mut SandboxPolicy,
        home: &mut PrivateHome,
        env: &mut BTreeMap<OsString, OsString>,
        git_identity: [&str; 2],
        is_exempt: impl Fn(&OsStr) -> bool,
    ) -> Self {
        let mut references = References::default();
        let mut read_settings = |path: &Path, format| {
            filter_settings(&fs::read_to_string(path).ok()?, format, &mut references)
        };
        for &(name, format) in SETTINGS_FILES {
            if let Some(content) = read_settings(&locate_settings_file(name), format) {
                home.add_file(name, content);
            }
        }
        for path in file_system::list_directory(&locate_settings_file(".gradle/init.d")) {
            if let Some((name, content)) =
                path.file_name().zip(read_settings(&path, Format::Script))
            {
                home.add_file(Path::new(".gradle/init.d").join(name), content);
            }
        }
        // Children read this file themselves, so only its references are needed.
        read_settings(Path::new("/etc/pip.conf"), Format::Ini);

        // Tests that create a repository need an identity.
        let mut read_ini = |name| read_settings(&locate_settings_file(name), Format::Ini);
        let [name, email] = git_identity.map(|text| text.replace(['"', '\\', '\n'], ""));
        let git_settings = read_ini(".gitconfig").unwrap_or_default();
        home.add_file(
            ".gitconfig",
            format!("{git_settings}[user]\nname = \"{name}\"\nemail = \"{email}\"\n"),
        );
        // pnpm would otherwise put its store in the workspace, if that is a separate mount.
        let pnpm_settings = read_ini(".config/pnpm/rc").unwrap_or_default();
        let store = home.cache_mount_point.join("pnpm/store");
        home.add_file(".config/pnpm/rc", format!("{pnpm_settings}store-dir={}\n", store.display()));

        env.retain(|name, value| {
            let key = name.to_string_lossy();
            if is_package_variable(&key)
                && let Some(text) = value.to_str()
            {
                let filtered_text = filter_text(text, &mut references);
                if !is_exempt(name) {
                    *value = filtered_text.into();
                }
            }
            is_exempt(name) || !FILE_VARIABLES.iter().any(|(variable, _)| *variable == key)
        });
        references.paths.sort();
        references.paths.dedup();
        for path in &references.paths {
            allow_if_present(policy, path);
        }
        Self { urls: references.urls, proxy: references.proxy }
    }
}

/// Lists the files without credentials that tools look for in the user's home directory, if it is
/// an ancestor of `work_tree`. Without a mount namespace, a hidden file is visible but unreadable.
pub(crate) fn list_inherited_settings_files(user_home: &Path, work_tree: &Path) -> Vec<PathBuf> {
    let paths = INHERITED_FILES.iter().map(|name| user_home.join(name));
    (paths.filter(|_| work_tree.starts_with(user_home)))
        .filter(|path| fs::read_to_string(path).is_ok_and(|text| !may_contain_credential(&text)))
        .collect()
}

/// Returns a hint if workspaces are under a settings file that has a credential, and that a tool
/// therefore cannot read without a mount namespace.
pub(crate) fn describe_unreadable_settings(state_home: &Path) -> Option<String> {
    let user_home = get_home_directory();
    let has_credential = |name: &&&str| {
        fs::read_to_string(user_home.join(name)).is_ok_and(|text| may_contain_credential(&text))
    };
    let name = INHERITED_FILES
        .iter()
        .filter(|_| state_home.starts_with(&user_home))
        .find(has_credential)?;
    Some(format!(
        "~/{name} may hold a credential, so children cannot read it, and a tool that finds it above \
         its workspace (Yarn, Cargo) fails; set XDG_STATE_HOME to a directory outside your home, or \
         add the file to `sandbox.read`"
    ))
}

fn locate_settings_file(name: &str) -> PathBuf {
    let file_override = (FILE_VARIABLES.iter().filter(|(_, file_name)| *file_name == name))
        .find_map(|(variable, _)| std::env::var_os(variable));
    let directory_override = DIRECTORY_VARIABLES.iter().find_map(|(variable, directory)| {
        let relative_path = Path::new(name).strip_prefix(directory).ok()?;
        Some(resolve_user_directory(variable, directory).join(relative_path))
    });
    (file_override.map(PathBuf::from).or(directory_override))
        .unwrap_or_else(|| get_home_directory().join(name))
}

fn is_package_variable(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.ends_with("_CA_BUNDLE")
        || name == "RUSTUP_DIST_SERVER"
        || VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) && is_kept_key(&name)
}
