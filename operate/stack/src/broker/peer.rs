//! Which user of this machine is at the other end of a connection, as the kernel's tables of sockets say.

use std::fs;
use std::net::{IpAddr, SocketAddr};

use nix::unistd::Uid;
use tokio::net::TcpStream;

/// A table that changes while it is read may leave a row out.
const LOOKS: usize = 3;
/// The row of a socket that has been closed names root, whoever had it.
const ESTABLISHED: &str = "01";

/// `None` if the client has gone, or is on another machine.
pub async fn user(connection: &TcpStream) -> Option<Uid> {
    let ends = [connection.peer_addr().ok()?, connection.local_addr().ok()?];
    let user = tokio::task::spawn_blocking(move || (0..LOOKS).find_map(|_| look_up(ends))).await.ok()?;
    // Had the connection been reset meanwhile, the row could be that of a later one from the same port.
    connection.peer_addr().ok().and(user)
}

fn look_up(ends: [SocketAddr; 2]) -> Option<Uid> {
    // A client such as Java's reaches an IPv4 address through an IPv6 socket.
    let mapped = ends.map(|end| match end.ip() {
        IpAddr::V4(ip) => (ip.to_ipv6_mapped(), end.port()).into(),
        IpAddr::V6(_) => end,
    });
    [("/proc/net/tcp", ends), ("/proc/net/tcp6", mapped)].into_iter().find_map(|(table, ends)| {
        let [own, other] = ends.map(as_listed);
        fs::read_to_string(table).ok()?.lines().find_map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
            [_, local, remote, ESTABLISHED, _, _, _, user, ..] if local == own && remote == other => {
                user.parse().ok().map(Uid::from_raw)
            }
            _ => None,
        })
    })
}

fn as_listed(address: SocketAddr) -> String {
    let octets = match address.ip() {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let words: String = octets.as_chunks().0.iter().map(|word| format!("{:08X}", u32::from_ne_bytes(*word))).collect();
    format!("{words}:{:04X}", address.port())
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_client_is_known_only_while_it_is_connected() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let connection = listener.accept().await.unwrap().0;
        assert_eq!(user(&connection).await, Some(Uid::effective()));
        drop(client);
        assert_eq!(user(&connection).await, None);
    }
}
