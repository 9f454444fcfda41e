//! A TCP proxy to a loopback service, which a test can disconnect.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct TcpProxy {
    pub port: u16,
    state: Arc<TcpProxyState>,
}

struct TcpProxyState {
    /// `None` while disconnected.
    open_streams: Mutex<Option<Vec<TcpStream>>>,
    connection_count: AtomicUsize,
    byte_count: AtomicUsize,
}

impl TcpProxy {
    pub fn start(service_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let open_streams = Mutex::new(Some(Vec::new()));
        let state = Arc::new(TcpProxyState {
            open_streams,
            connection_count: 0.into(),
            byte_count: 0.into(),
        });
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|stream| shared.accept_connection(stream, service_port))
        });
        Self { port, state }
    }

    pub fn disconnect(&self) {
        for stream in self.state.open_streams.lock().unwrap().take().unwrap_or_default() {
            stream.shutdown(Shutdown::Both).ok();
        }
    }

    pub fn reconnect(&self) {
        self.state.open_streams.lock().unwrap().get_or_insert_default();
    }

    pub fn connection_count(&self) -> usize {
        self.state.connection_count.load(SeqCst)
    }

    /// The total for both directions.
    pub fn byte_count(&self) -> usize {
        self.state.byte_count.load(SeqCst)
    }
}

impl TcpProxyState {
    fn accept_connection(self: &Arc<Self>, client_stream: TcpStream, service_port: u16) {
        let mut open_streams = self.open_streams.lock().unwrap();
        let Some(open_streams) = open_streams.as_mut() else { return };
        self.connection_count.fetch_add(1, SeqCst);
        let server_stream = TcpStream::connect(("127.0.0.1", service_port)).unwrap();
        for (from, to) in [(&client_stream, &server_stream), (&server_stream, &client_stream)] {
            let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            let state = Arc::clone(self);
            to.set_nodelay(true).unwrap();
            thread::spawn(move || {
                let mut buffer = [0; 16_384];
                while let Ok(count @ 1..) = std::io::Read::read(&mut from, &mut buffer) {
                    state.byte_count.fetch_add(count, SeqCst);
                    std::io::Write::write_all(&mut to, &buffer[..count]).ok();
                }
                to.shutdown(Shutdown::Write).ok();
            });
        }
        open_streams.extend([client_stream, server_stream]);
    }
}
