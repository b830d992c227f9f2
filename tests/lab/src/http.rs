//! Just enough HTTP. The server is written here because it must be able to misbehave.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub struct Request {
    pub method: String,
    /// Path and query.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map_or("", |(_, value)| value)
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub fn query(&self) -> BTreeMap<String, String> {
        form(self.target.split_once('?').map_or("", |(_, query)| query))
    }
}

pub fn form(text: &str) -> BTreeMap<String, String> {
    form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

#[derive(Clone)]
pub enum Reply {
    Send {
        status: u16,
        headers: String,
        body: Arc<str>,
    },
    Cut,
    Hang,
    Endless(String),
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Arc<str>>) -> Self {
        Self::Send {
            status,
            headers: String::new(),
            body: body.into(),
        }
    }
}

/// Serves on a free loopback port until the process ends, and returns the URL.
pub fn serve(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> String {
    format!("http://{}", listen(move |stream| converse(stream, &handler)))
}

/// The same over TLS, with a certificate and its key in PEM files.
pub fn serve_tls(
    certificate: &Path,
    key: &Path,
    handler: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> String {
    let chain = CertificateDer::pem_file_iter(certificate)
        .unwrap()
        .map(Result::unwrap)
        .collect();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = builder
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(key).unwrap());
    let config = Arc::new(config.unwrap());
    let session = move || ServerConnection::new(config.clone()).map_err(io::Error::other);
    format!(
        "https://{}",
        listen(move |stream| converse(StreamOwned::new(session()?, stream), &handler))
    )
}

/// A CONNECT proxy that leads to this loopback address, whatever it is asked for. Returns its own address.
pub fn serve_proxy(target: &str) -> SocketAddr {
    let target: SocketAddr = target.rsplit('/').next().unwrap().parse().unwrap();
    listen(move |mut client| {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            io::Read::read_exact(&mut client, &mut byte)?;
            head.extend(byte);
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        relay(client, target)
    })
}

/// The same by SOCKS 5, for one user, and for a client that asks for an IPv4 address.
pub fn serve_socks(target: &str, user: &'static str, password: &'static str) -> SocketAddr {
    let target: SocketAddr = target.rsplit('/').next().unwrap().parse().unwrap();
    fn counted(client: &mut TcpStream, skipped: usize) -> io::Result<Vec<u8>> {
        let mut head = vec![0; skipped + 1];
        client.read_exact(&mut head)?;
        let mut bytes = vec![0; head[skipped].into()];
        client.read_exact(&mut bytes).map(|()| bytes)
    }
    listen(move |mut client| {
        counted(&mut client, 1)?;
        client.write_all(&[5, 2])?;
        if [counted(&mut client, 1)?, counted(&mut client, 0)?] != [user.as_bytes(), password.as_bytes()] {
            return client.write_all(&[1, 1]);
        }
        client.write_all(&[1, 0])?;
        client.read_exact(&mut [0; 10])?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        relay(client, target)
    })
}

fn relay(mut client: TcpStream, target: SocketAddr) -> io::Result<()> {
    let mut server = TcpStream::connect(target)?;
    let (mut from_server, mut to_client) = (server.try_clone()?, client.try_clone()?);
    std::thread::spawn(move || io::copy(&mut from_server, &mut to_client));
    io::copy(&mut client, &mut server)?;
    server.shutdown(std::net::Shutdown::Both)
}

fn listen(connected: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, connected) = (listener.local_addr().unwrap(), Arc::new(connected));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let connected = connected.clone();
            std::thread::spawn(move || stream.set_nodelay(true).and_then(|()| connected(stream)));
        }
    });
    address
}

fn converse(mut stream: impl Read + Write, handler: &dyn Fn(&Request) -> Reply) -> io::Result<()> {
    loop {
        match handler(&read_request(&mut stream)?) {
            Reply::Send { status, headers, body } => {
                stream.write_all(
                    format!(
                        "HTTP/1.1 {status} Lab\r\n{headers}content-length: {}\r\n\r\n{body}",
                        body.len()
                    )
                    .as_bytes(),
                )?;
            }
            Reply::Endless(text) => {
                stream.write_all(b"HTTP/1.1 200 Lab\r\n\r\n")?;
                loop {
                    stream.write_all(text.as_bytes())?;
                }
            }
            Reply::Cut => return Ok(()),
            Reply::Hang => return io::copy(&mut stream, &mut io::sink()).map(drop),
        }
    }
}

fn read_request(stream: &mut impl Read) -> io::Result<Request> {
    let (mut buffer, mut chunk) = (Vec::new(), [0; 16_384]);
    loop {
        match stream.read(&mut chunk)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => buffer.extend_from_slice(&chunk[..count]),
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(&buffer).map_err(io::Error::other)? else {
            continue;
        };
        let request = Request {
            method: head.method.unwrap_or_default().to_owned(),
            target: head.path.unwrap_or_default().to_owned(),
            headers: head
                .headers
                .iter()
                .map(|it| (it.name.to_owned(), String::from_utf8_lossy(it.value).into_owned()))
                .collect(),
            body: String::from_utf8_lossy(&buffer[start..]).into_owned(),
        };
        if buffer.len() - start >= request.header("content-length").parse().unwrap_or(0) {
            return Ok(request);
        }
    }
}

/// A client that ignores proxies, and the self-signed certificates of servers that the lab has just started.
pub(crate) struct Client(ureq::Agent);

impl Client {
    pub fn new() -> Self {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = ureq::tls::TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider)
            .disable_verification(true)
            .build();
        Self(
            ureq::Agent::config_builder()
                .proxy(None)
                // moto closes each connection, and a debug build is slow to fill the usual 128 kB anew.
                .input_buffer_size(8192)
                .output_buffer_size(4096)
                .http_status_as_error(false)
                .tls_config(tls)
                .build()
                .into(),
        )
    }

    /// The status and the body. The status is 0 if there was no reply.
    pub fn send(&self, method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> (u16, String) {
        let request = headers.iter().fold(
            ureq::http::Request::builder().method(method).uri(url),
            |it, (name, value)| it.header(*name, *value),
        );
        let reply = if method == "GET" {
            self.0.run(request.body(()).unwrap())
        } else {
            self.0.run(request.body(body).unwrap())
        };
        match reply {
            Ok(mut reply) => (
                reply.status().as_u16(),
                reply
                    .body_mut()
                    .with_config()
                    .limit(u64::MAX)
                    .read_to_string()
                    .unwrap_or_default(),
            ),
            Err(error) => (0, error.to_string()),
        }
    }
}
