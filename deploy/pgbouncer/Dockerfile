# PgBouncer's makers publish no image, so this one holds Debian's package.
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BASE_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends pgbouncer \
    && rm -rf /var/lib/apt/lists/*
COPY pgbouncer.ini /etc/picket-pgbouncer.ini
COPY start /usr/local/bin/start
# They come with the checkout's modes and line ends.
RUN sed -i 's/\r$//' /etc/picket-pgbouncer.ini /usr/local/bin/start \
    && chmod 644 /etc/picket-pgbouncer.ini && chmod 755 /usr/local/bin/start
USER postgres
CMD ["start"]
