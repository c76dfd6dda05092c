ARG BUILD_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out && rm -rf target

FROM ${BASE_IMAGE} AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home picket \
    # A new volume takes its owner from the folder that it covers.
    && for secret in postgres redis operator grafana; do install -d -o picket "/run/picket/$secret"; done
COPY deploy/image/ /usr/local/bin/
# They come with the checkout's modes and line ends.
RUN sed -i 's/\r$//' /usr/local/bin/* && chmod 755 /usr/local/bin /usr/local/bin/*
COPY --from=build /out/bin/picket /usr/local/libexec/picket
ENV PICKET_OPS_ADDR=0.0.0.0:9100 PICKET_API_ADDR=0.0.0.0:8080
EXPOSE 8080 9100
USER 10001:10001
ENTRYPOINT ["picket"]

# The same binary, with the servers that the drill's private stacks start.
FROM runtime AS drill
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql redis-server \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001

# Last, so that it is the default target.
FROM runtime
