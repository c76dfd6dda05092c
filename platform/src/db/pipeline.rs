//! Sending several statements before the first is answered.

use deadpool_postgres::ClientWrapper;
use futures::TryStreamExt;
use futures::future::join_all;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Error, Statement};

use super::{Row, SqlParam};

pub(super) enum Request {
    /// Any number of statements without parameters.
    Script(String),
    Statement {
        sql: String,
        values: Vec<Box<dyn ToSql + Send + Sync>>,
        types: Vec<Type>,
        is_prepared: bool,
    },
}

#[derive(Default)]
pub(super) struct Reply {
    pub rows: Vec<Row>,
    pub affected: u64,
}

impl Request {
    pub fn statement(sql: &str, params: &[&dyn SqlParam], is_prepared: bool) -> Self {
        let (values, types) = params.iter().map(|param| param.bind()).unzip();
        Self::Statement { sql: sql.into(), values, types, is_prepared }
    }

    async fn prepare(&self, client: &ClientWrapper) -> Result<Option<Statement>, Error> {
        match self {
            Self::Statement { sql, types, is_prepared: true, .. } => {
                client.prepare_typed_cached(sql, types).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The driver sends it when it is first polled.
    async fn send(&self, client: &ClientWrapper, prepared: Option<Statement>) -> Result<Reply, Error> {
        let (sql, values, types) = match self {
            Self::Script(sql) => return client.batch_execute(sql).await.map(|()| Reply::default()),
            Self::Statement { sql, values, types, .. } => (sql, values, types),
        };
        let values: Vec<&(dyn ToSql + Sync)> = values.iter().map(|value| &**value as _).collect();
        let stream = match prepared {
            Some(statement) => client.query_raw(&statement, values).await?,
            None => client.query_typed_raw(sql, Vec::from_iter(values.into_iter().zip(types.clone()))).await?,
        };
        let mut stream = std::pin::pin!(stream);
        let rows = stream.as_mut().map_ok(Row).try_collect().await?;
        Ok(Reply { rows, affected: stream.rows_affected().unwrap_or(0) })
    }
}

/// Returns the last reply, or the first error. Either way every request that was sent has been answered.
pub(super) async fn run(client: &ClientWrapper, requests: &[Request]) -> Result<Reply, Error> {
    let mut sends = Vec::new();
    for request in requests {
        sends.push(request.send(client, request.prepare(client).await?));
    }
    join_all(sends).await.into_iter().try_fold(Reply::default(), |_, reply| reply)
}
