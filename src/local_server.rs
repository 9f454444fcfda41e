//! The tasks that serve a child's loopback connections while its step runs.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;

use crate::logging::{self, LogError};
use crate::runtime;

/// `accept` most likely fails because descriptors are exhausted, so an immediate retry would spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const LISTEN_BACKLOG: u32 = 1024;

/// Creates a TCP socket for the family of an address, in a child's network namespace.
type SocketFactory = dyn Fn(SocketAddr) -> io::Result<OwnedFd> + Send + Sync;

/// The loopback interface that a child sees. The default is this machine's.
#[derive(Clone, Default)]
pub(crate) struct Loopback(Option<Arc<SocketFactory>>);

/// Dropping it cancels every task, and blocks until their ports and connections are closed.
#[derive(Default)]
pub(crate) struct LocalServer {
    loopback: Loopback,
    /// Each task holds a receiver until it has been dropped.
    shutdown_sender: watch::Sender<()>,
}

impl Loopback {
    pub(crate) fn in_namespace(
        create_socket: impl Fn(SocketAddr) -> io::Result<OwnedFd> + Send + Sync + 'static,
    ) -> Self {
        Self(Some(Arc::new(create_socket)))
    }

    /// True if the child has its own network namespace.
    pub(crate) fn is_private(&self) -> bool {
        self.0.is_some()
    }

    pub(crate) async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        self.create_socket(address)?.connect(address).await
    }

    fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let _runtime_context = runtime::get_handle().enter();
        let socket = self.create_socket(address)?;
        socket.bind(address)?;
        socket.listen(LISTEN_BACKLOG)
    }

    fn create_socket(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        let Some(create_socket) = &self.0 else {
            return if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
        };
        let socket = std::net::TcpStream::from(create_socket(address)?);
        socket.set_nonblocking(true)?;
        Ok(TcpSocket::from_std_stream(socket))
    }
}

impl LocalServer {
    pub(crate) fn new(loopback: Loopback) -> Self {
        Self { loopback, shutdown_sender: watch::Sender::default() }
    }

    /// Binds a free loopback port, passes each connection to `serve_connection`, and returns the
    /// port.
    pub(crate) fn bind_port<F>(
        &self,
        serve_connection: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> Result<u16>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.bind_address((Ipv4Addr::LOCALHOST, 0).into(), serve_connection)
    }

    /// Like [`Self::bind_port`], for a given `address`.
    pub(crate) fn bind_address<F>(
        &self,
        address: SocketAddr,
        serve_connection: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> Result<u16>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener =
            self.loopback.listen(address).with_context(|| format!("cannot listen on {address}"))?;
        let port = listener.local_addr()?.port();
        let shutdown = self.shutdown_sender.subscribe();
        spawn_until_shutdown(shutdown.clone(), async move {
            loop {
                if let Some((stream, _)) = listener.accept().await.ok_or_log("accept a connection")
                {
                    stream.set_nodelay(true).ok_or_log("set TCP_NODELAY");
                    spawn_until_shutdown(shutdown.clone(), serve_connection(stream));
                } else {
                    tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        });
        Ok(port)
    }

    pub(crate) fn spawn_periodic_task(
        &self,
        period: Duration,
        mut task: impl FnMut() + Send + 'static,
    ) {
        spawn_until_shutdown(self.shutdown_sender.subscribe(), async move {
            loop {
                tokio::time::sleep(period).await;
                task();
            }
        });
    }
}

impl Drop for LocalServer {
    fn drop(&mut self) {
        self.shutdown_sender.send_replace(());
        runtime::block_on(self.shutdown_sender.closed());
    }
}

/// Generates a random token for one step, and redacts it from diagnostic logs.
pub(crate) fn generate_token() -> String {
    let token = format!("shipctl-{}", uuid::Uuid::new_v4().simple());
    logging::register_secret(&token);
    token
}

/// `select!` drops `task` before `shutdown` is dropped, so the task's destructors have run by the
/// time the channel closes.
fn spawn_until_shutdown(
    mut shutdown: watch::Receiver<()>,
    task: impl Future<Output = ()> + Send + 'static,
) {
    runtime::get_handle().spawn(async move {
        tokio::select! {
            _ = shutdown.changed() => {}
            () = task => {}
        }
    });
}
