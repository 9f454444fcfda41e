//! Decides which destinations a child may reach. It performs no I/O.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use globset::Glob;
use url::{Host, Url};

/// Cloud metadata services outside the link-local ranges.
const METADATA_ADDRESSES: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];
const MAX_NAME_BYTES: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Destination {
    pub host: Host,
    pub port: u16,
}

#[derive(Clone, Debug, Default)]
pub(super) struct NetworkRules {
    /// If true, only `hosts` and `endpoints` are reachable.
    pub is_allowlist: bool,
    /// Host names, in which `*` matches any text.
    pub hosts: Vec<String>,
    /// The reachable ports of this machine.
    pub ports: Vec<u16>,
    /// The servers in the user's agent and package settings. They may have any address.
    pub endpoints: Vec<Destination>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RefusalReason {
    UnlistedHost,
    LocalPort,
    LinkLocalAddress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AddressScope {
    /// A loopback address, or the address of one of this machine's interfaces.
    Local,
    LinkLocal,
    Remote,
}

impl Destination {
    /// Normalizes the case and the trailing dot of a name, and every notation of an address.
    /// Returns `None` if `host` is neither a DNS name nor an address.
    pub(super) fn parse(host: &str, port: u16) -> Option<Self> {
        let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        let host = Host::parse(host.strip_suffix('.').unwrap_or(host)).ok()?;
        let is_valid = match &host {
            Host::Domain(name) => name.len() <= MAX_NAME_BYTES && name.bytes().all(is_name_byte),
            Host::Ipv4(_) | Host::Ipv6(_) => true,
        };
        is_valid.then_some(Self { host, port })
    }

    pub(super) fn from_url(url: &Url) -> Option<Self> {
        Self::parse(url.host_str()?, url.port_or_known_default()?)
    }

    /// Returns the addresses of a host that needs no DNS lookup.
    pub(super) fn get_literal_addresses(&self) -> Option<Vec<IpAddr>> {
        match &self.host {
            Host::Ipv4(address) => Some(vec![IpAddr::V4(*address)]),
            Host::Ipv6(address) => Some(vec![address.to_canonical()]),
            Host::Domain(name) => (name == "localhost" || name.ends_with(".localhost"))
                .then(|| vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]),
        }
    }

    pub(super) fn is_loopback(&self) -> bool {
        let addresses = self.get_literal_addresses().unwrap_or_default();
        addresses.iter().any(|address| address.is_loopback() || address.is_unspecified())
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

impl NetworkRules {
    /// Applies the allow-list. This precedes the DNS lookup, which would itself send the name out.
    pub(super) fn check_host(&self, destination: &Destination) -> Result<(), RefusalReason> {
        let is_allowed = !self.is_allowlist
            || destination.is_loopback()
            || self.endpoints.contains(destination)
            || self.hosts.iter().any(|pattern| matches_host(pattern, &destination.host));
        is_allowed.then_some(()).ok_or(RefusalReason::UnlistedHost)
    }

    /// Checks an address in `scope`, to which `destination` resolved.
    pub(super) fn check_address(
        &self,
        destination: &Destination,
        scope: AddressScope,
    ) -> Result<(), RefusalReason> {
        match scope {
            _ if self.endpoints.contains(destination) => Ok(()),
            AddressScope::Remote => Ok(()),
            AddressScope::Local if self.ports.contains(&destination.port) => Ok(()),
            AddressScope::Local => Err(RefusalReason::LocalPort),
            AddressScope::LinkLocal => Err(RefusalReason::LinkLocalAddress),
        }
    }
}

impl AddressScope {
    /// A service that listens on all interfaces is also reachable at `interface_addresses`.
    pub(super) fn from_address(address: IpAddr, interface_addresses: &[IpAddr]) -> Self {
        let address = extract_embedded_ipv4(address).map_or(address, IpAddr::V4);
        let (is_unspecified, is_link_local) = match address {
            IpAddr::V4(address) => (address.octets()[0] == 0, address.is_link_local()),
            IpAddr::V6(address) => (address.is_unspecified(), address.is_unicast_link_local()),
        };
        if is_link_local || METADATA_ADDRESSES.contains(&address) {
            Self::LinkLocal
        } else if is_unspecified || address.is_loopback() || interface_addresses.contains(&address)
        {
            Self::Local
        } else {
            Self::Remote
        }
    }
}

/// Returns the IPv4 address inside an IPv4-mapped, IPv4-compatible or NAT64 `address`.
fn extract_embedded_ipv4(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else { return None };
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => Some(Ipv4Addr::from_bits(address.to_bits() as u32)),
        _ => address.to_ipv4(),
    }
}

fn matches_host(pattern: &str, host: &Host) -> bool {
    let (pattern, host) = (pattern.trim_end_matches('.').to_ascii_lowercase(), host.to_string());
    if pattern.contains('*') {
        Glob::new(&pattern).is_ok_and(|glob| glob.compile_matcher().is_match(&host))
    } else {
        pattern.trim_matches(['[', ']']) == host.trim_matches(['[', ']'])
    }
}

#[cfg(test)]
mod tests {
    use super::AddressScope::{LinkLocal, Local, Remote};
    use super::*;

    fn parse_destination(host: &str, port: u16) -> Destination {
        Destination::parse(host, port).unwrap()
    }

    #[test]
    fn every_notation_of_an_address_has_its_scope() {
        let interface_addresses = ["192.168.1.20".parse().unwrap(), "fd12::20".parse().unwrap()];
        let cases = [
            (Local, "127.0.0.1 127.8.9.1 127.1 2130706433 0x7f.1 0177.0.0.1 0.0.0.0 0 0.1.2.3"),
            (Local, "[::1] [::] [::ffff:127.0.0.1] [::127.0.0.1] [64:ff9b::7f00:1]"),
            (Local, "localhost LOCALHOST. app.localhost"),
            (Local, "192.168.1.20 [::ffff:192.168.1.20] [fd12::20]"),
            (LinkLocal, "169.254.0.1 169.254.255.255 [::ffff:169.254.0.1] [64:ff9b::a9fe:1]"),
            (LinkLocal, "[fe80::1] [febf::1] 100.100.100.200 [fd00:ec2::254]"),
            (Remote, "192.0.2.1 192.168.1.21 10.0.0.1 169.255.0.1 128.0.0.1 [2001:db8::1]"),
            (Remote, "[::ffff:192.0.2.1] [64:ff9b::c000:201]"),
        ];
        for (expected, hosts) in cases {
            for host in hosts.split(' ') {
                for address in parse_destination(host, 80).get_literal_addresses().unwrap() {
                    let actual = AddressScope::from_address(address, &interface_addresses);
                    assert_eq!(actual, expected, "{host}");
                }
            }
        }
    }

    #[test]
    fn listed_name_is_judged_by_its_resolved_address() {
        let rules = NetworkRules {
            hosts: vec!["api.example.com".into()],
            ports: vec![5432],
            ..NetworkRules::default()
        };
        let check_address =
            |port, scope| rules.check_address(&parse_destination("api.example.com", port), scope);
        assert_eq!(check_address(443, Remote), Ok(()));
        assert_eq!(check_address(443, Local), Err(RefusalReason::LocalPort));
        assert_eq!(check_address(5432, Local), Ok(()));
        assert_eq!(check_address(5432, LinkLocal), Err(RefusalReason::LinkLocalAddress));
    }

    #[test]
    fn endpoint_opens_only_its_own_host_and_port() {
        let endpoint = Destination::from_url(&"https://Mirror.test/npm/".parse().unwrap()).unwrap();
        let rules = NetworkRules {
            is_allowlist: true,
            endpoints: vec![endpoint],
            ..NetworkRules::default()
        };
        for (host, port, expected) in
            [("mirror.test", 443, true), ("mirror.test", 22, false), ("other.test", 443, false)]
        {
            let destination = parse_destination(host, port);
            assert_eq!(rules.check_host(&destination).is_ok(), expected, "{destination}");
            assert_eq!(rules.check_address(&destination, Local).is_ok(), expected, "{destination}");
        }
    }

    #[test]
    fn allowlist_matches_whole_names() {
        let hosts = ["API.example.com", "*.cdn.test", "192.0.2.1", "2001:db8::1"];
        let rules = NetworkRules {
            is_allowlist: true,
            hosts: hosts.map(String::from).into(),
            ..NetworkRules::default()
        };
        for host in ["api.example.com", "Api.Example.com.", "a.b.cdn.test", "[2001:db8::1]"] {
            assert_eq!(rules.check_host(&parse_destination(host, 443)), Ok(()), "{host}");
        }
        for host in
            "example.com x.api.example.com api.example.com.test cdn.test xcdn.test 192.0.2.10"
                .split(' ')
        {
            let actual = rules.check_host(&parse_destination(host, 443));
            assert_eq!(actual, Err(RefusalReason::UnlistedHost), "{host}");
        }
    }

    #[test]
    fn host_with_shell_or_pattern_characters_is_invalid() {
        for host in ["", "a b", "$(id).test", "*.test", "a,b", "a\u{1b}[2J", &"a".repeat(254)] {
            assert_eq!(Destination::parse(host, 80), None, "{host}");
        }
    }
}
