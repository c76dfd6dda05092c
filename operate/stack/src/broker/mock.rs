//! The mock cluster's controls that the `rdkafka` crate does not wrap.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::NonNull;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rdkafka::bindings as sys;
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::types::RDKafkaRespErr;
use socket2::SockRef;

use super::door::Door;
use super::frame::{FETCH, FETCH_VERSION};

/// For groups that use the `consumer` protocol. Members of classic groups choose their own.
const SESSION_TIMEOUT_MS: i32 = 2000;
const HEARTBEAT_INTERVAL_MS: i32 = 500;
const BROKER_ID: i32 = 1;

/// `cluster` is valid for as long as `_owner` lives, which makes every call below safe.
pub struct Mock {
    cluster: NonNull<sys::rd_kafka_mock_cluster_t>,
    door: Arc<Door>,
    _owner: BaseProducer,
}

impl Mock {
    pub fn start() -> Result<Self> {
        let owner: BaseProducer = rdkafka::ClientConfig::new().create()?;
        let cluster = unsafe { sys::rd_kafka_mock_cluster_new(owner.client().native_ptr(), 1) };
        let cluster = NonNull::new(cluster).context("the mock cluster did not start")?;
        let address = unsafe {
            sys::rd_kafka_mock_group_initial_rebalance_delay_ms(cluster.as_ptr(), 100);
            sys::rd_kafka_mock_set_group_consumer_session_timeout_ms(cluster.as_ptr(), SESSION_TIMEOUT_MS);
            sys::rd_kafka_mock_set_group_consumer_heartbeat_interval_ms(cluster.as_ptr(), HEARTBEAT_INTERVAL_MS);
            CStr::from_ptr(sys::rd_kafka_mock_cluster_bootstraps(cluster.as_ptr()))
        };
        let code = unsafe { sys::rd_kafka_mock_set_apiversion(cluster.as_ptr(), FETCH, 0, FETCH_VERSION) };
        ensure!(code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR, "cannot limit the version of fetches: {code:?}");

        // The mock can listen only on a port, where any user could go round the relay. While it is down it has
        // no connection and leaves its socket alone, so that can be swapped for one which only this process reaches.
        let (door, socket) = Door::new().context("cannot make the broker's private socket")?;
        let code = unsafe { sys::rd_kafka_mock_broker_set_down(cluster.as_ptr(), BROKER_ID) };
        ensure!(code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR, "cannot close the mock's port: {code:?}");
        let listener = socket_at(address.to_str()?.parse()?)?;
        nix::unistd::dup2(&socket, &mut ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(listener) }))?;
        let code = unsafe { sys::rd_kafka_mock_broker_set_up(cluster.as_ptr(), BROKER_ID) };
        ensure!(code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR, "cannot start the mock again: {code:?}");
        // Past the mock's own backlog of five, a Unix socket would refuse a connection rather than delay it.
        socket.listen(super::BACKLOG)?;
        Ok(Self { cluster, door: Arc::new(door), _owner: owner })
    }

    pub fn door(&self) -> Arc<Door> {
        self.door.clone()
    }

    pub fn advertise(&self, host: &str, port: u16) -> Result<()> {
        let host = CString::new(host)?;
        unsafe {
            sys::rd_kafka_mock_broker_set_host_port(self.cluster.as_ptr(), BROKER_ID, host.as_ptr(), port.into())
        };
        Ok(())
    }

    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<()> {
        let topic = CString::new(name)?;
        let code = unsafe { sys::rd_kafka_mock_topic_create(self.cluster.as_ptr(), topic.as_ptr(), partitions, 1) };
        ensure!(code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR, "cannot create the topic {name}: {code:?}");
        Ok(())
    }

    pub fn delete_records(&self, name: &str, partition: i32, before: i64) -> Result<()> {
        let topic = CString::new(name)?;
        let code = unsafe {
            sys::rd_kafka_mock_partition_delete_records(self.cluster.as_ptr(), topic.as_ptr(), partition, before)
        };
        ensure!(code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR, "cannot trim the topic {name}: {code:?}");
        Ok(())
    }
}

/// This process's socket that is bound to `address`.
fn socket_at(address: SocketAddr) -> Result<RawFd> {
    let mut open =
        std::fs::read_dir("/proc/self/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    // Asking for the address of a file that is no socket, or has been closed since, only fails.
    let bound_to = |file| SockRef::from(&unsafe { BorrowedFd::borrow_raw(file) }).local_addr().ok()?.as_socket();
    open.find(|file| bound_to(*file) == Some(address)).context("the mock's socket was not found")
}

impl Drop for Mock {
    fn drop(&mut self) {
        unsafe { sys::rd_kafka_mock_cluster_destroy(self.cluster.as_ptr()) };
    }
}
