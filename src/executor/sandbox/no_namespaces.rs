//! The counterpart of `namespaces` on systems other than Linux. Its types have no values.

use std::io;
use std::os::fd::OwnedFd;

use anyhow::{Result, bail};

#[derive(Clone, Debug)]
pub(crate) enum Namespaces {}

#[derive(Clone, Debug)]
pub(crate) enum NetworkNamespace {}

impl Namespaces {
    pub(crate) fn create(_has_private_network: bool) -> Result<Self> {
        bail!("this system has no namespaces")
    }

    pub(crate) fn get_network_namespace(&self) -> Option<NetworkNamespace> {
        match *self {}
    }
}

impl NetworkNamespace {
    pub(crate) fn create_socket(&self, _is_ipv6: bool) -> io::Result<OwnedFd> {
        match *self {}
    }
}

pub(crate) fn find_namespace_fix() -> Option<String> {
    None
}
