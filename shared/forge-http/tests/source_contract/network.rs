//! A private CA and a proxy. Both are set in the environment, so each request runs in a child process.

use std::path::Path;
use std::process::Stdio;

use headsync_forge_http::{HttpClient, MAX_BODY_BYTES, fetch_response};
use reqwest::Method;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

const TEST_NAME: &str = "network::private_ca_and_proxy_are_read_from_the_environment";
const URL_VARIABLE: &str = "HEADSYNC_TEST_REQUEST_URL";

/// Nothing listens here, so only the proxy can serve it.
const CLOSED_ADDRESS: &str = "127.0.0.1:9";

#[tokio::test]
async fn private_ca_and_proxy_are_read_from_the_environment() {
    if let Ok(url) = std::env::var(URL_VARIABLE) {
        let request = HttpClient::default().create_request(Method::GET, url.parse().unwrap()).unwrap();
        println!("{:?}", fetch_response(request, MAX_BODY_BYTES).await.map(|response| response.status));
        return;
    }
    let directory = TempDir::new().unwrap();
    create_certificates(directory.path()).await;
    std::fs::write(directory.path().join("response"), "HTTP/1.1 204 No Content\r\n\r\n").unwrap();
    let mut server =
        create_openssl_command(directory.path(), "s_server -HTTP -accept 127.0.0.1:0 -cert host.pem -key host.key");
    let mut server = server.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let address = loop {
        if let Some(address) = lines.next_line().await.unwrap().unwrap().strip_prefix("ACCEPT ") {
            break address.to_owned();
        }
    };

    let ca_path = directory.path().join("ca.pem");
    let ca_variable = ("SSL_CERT_FILE", ca_path.to_str().unwrap());
    assert_output_contains(&address, &[], "UnknownIssuer").await;
    assert_output_contains(&address, &[ca_variable], "Ok(204)").await;

    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy_url = format!("http://{}", proxy.local_addr().unwrap());
    tokio::spawn(serve_tunnel(proxy, address));
    assert_output_contains(CLOSED_ADDRESS, &[ca_variable, ("HTTPS_PROXY", &proxy_url)], "Ok(204)").await;
}

/// Requests a file from `address` in a process that has only the environment `variables`.
async fn assert_output_contains(address: &str, variables: &[(&str, &str)], expected: &str) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", TEST_NAME, "--nocapture"]).env_clear().envs(variables.iter().copied());
    let output = command.env(URL_VARIABLE, format!("https://{address}/response")).output().await.unwrap();
    let output = String::from_utf8_lossy(&output.stdout);
    assert!(output.contains(expected), "{output}");
}

/// Accepts one `CONNECT`, and connects it to `upstream_address`.
async fn serve_tunnel(proxy: TcpListener, upstream_address: String) {
    let mut client = BufReader::new(proxy.accept().await.unwrap().0);
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") {
        assert_ne!(client.read_line(&mut request).await.unwrap(), 0);
    }
    assert!(request.starts_with(&format!("CONNECT {CLOSED_ADDRESS} ")), "{request}");
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    _ = copy_bidirectional(&mut client, &mut TcpStream::connect(upstream_address).await.unwrap()).await;
}

async fn create_certificates(directory: &Path) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1";
    let host_options = "-subj /CN=host -keyout host.key -out host.pem -CA ca.pem -CAkey ca.key \
                        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for options in ["-subj /CN=ca -keyout ca.key -out ca.pem", host_options] {
        let output = create_openssl_command(directory, &format!("{request} {options}")).output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

fn create_openssl_command(directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new("openssl");
    command.args(arguments.split_whitespace()).current_dir(directory);
    command
}
