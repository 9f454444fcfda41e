//! The files and environment variables that commonly contain credentials.
//!
//! The whole home directory is hidden. These paths stay hidden inside an allowed directory too.

use std::env;
use std::path::PathBuf;

use crate::home::{get_home_directory, resolve_user_directory};
use crate::secrets::is_secret_name;

const HOME_CREDENTIAL_PATHS: [&str; 18] = [
    ".npmrc",
    ".ssh",
    ".git-credentials",
    ".git-credential-cache",
    ".netrc",
    ".gnupg",
    ".gcm",
    ".password-store",
    ".aws",
    ".azure",
    ".kube",
    ".docker/config.json",
    ".pypirc",
    ".vault-token",
    ".gem/credentials",
    ".local/share/keyrings",
    ".bash_history",
    ".zsh_history",
];
const CONFIG_CREDENTIAL_PATHS: [&str; 6] =
    ["gh", "hub", "glab-cli", "git/credentials", "github-copilot", "gcloud"];
/// Each contains the path of a credential, or of the socket of a credential service.
const CREDENTIAL_PATH_VARIABLES: [&str; 7] = [
    "GH_CONFIG_DIR",
    "SSH_AUTH_SOCK",
    "KUBECONFIG",
    "GNUPGHOME",
    "NETRC",
    "XDG_RUNTIME_DIR",
    "GOOGLE_APPLICATION_CREDENTIALS",
];
/// Access to the Docker socket is equivalent to root. Kubernetes mounts its token in
/// `/var/run/secrets`.
const SYSTEM_CREDENTIAL_PATHS: [&str; 2] = ["/var/run/docker.sock", "/var/run/secrets"];

/// Each lets a process request a credential or an action from another process.
const CREDENTIAL_HELPER_VARIABLES: [&str; 9] = [
    "SSH_AGENT_PID",
    "SSH_ASKPASS",
    "GIT_ASKPASS",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "GPG_AGENT_INFO",
    "DBUS_SESSION_BUS_ADDRESS",
    "TMUX",
    "VSCODE_GIT_IPC_HANDLE",
];

/// Lists the files, directories and sockets that no child may read. They need not exist.
pub(crate) fn list_credential_paths() -> Vec<PathBuf> {
    let (home, config) =
        (get_home_directory(), resolve_user_directory("XDG_CONFIG_HOME", ".config"));
    let cargo = resolve_user_directory("CARGO_HOME", ".cargo");
    let variable_values = CREDENTIAL_PATH_VARIABLES.into_iter().filter_map(env::var_os);
    let variable_paths =
        variable_values.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
    let mut paths: Vec<_> = (HOME_CREDENTIAL_PATHS.into_iter().map(|name| home.join(name)))
        .chain(CONFIG_CREDENTIAL_PATHS.map(|name| config.join(name)))
        .chain(CONFIG_CREDENTIAL_PATHS.map(|name| home.join(".config").join(name)))
        .chain(["credentials", "credentials.toml"].map(|name| cargo.join(name)))
        .chain([resolve_user_directory("XDG_CACHE_HOME", ".cache").join("git/credential")])
        .chain(variable_paths.filter(|path| path.exists()))
        .chain(SYSTEM_CREDENTIAL_PATHS.map(PathBuf::from))
        .filter(|path| path.is_absolute() && !home.starts_with(path))
        .filter(|path| !env::temp_dir().starts_with(path))
        .collect();
    paths.sort();
    paths.dedup();
    paths
}

/// True if variable `name` contains a credential or gives access to one.
pub(crate) fn is_credential_variable(name: &str) -> bool {
    is_secret_name(name)
        || CREDENTIAL_PATH_VARIABLES.contains(&name)
        || CREDENTIAL_HELPER_VARIABLES.contains(&name)
}
