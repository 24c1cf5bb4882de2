# From the repository's top: docker build -f deploy/Dockerfile -t reckon .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --features kubernetes

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git git-lfs openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65532 reckon \
    && useradd --uid 65532 --gid 65532 --create-home reckon
COPY --from=build /source/target/release/reckon /usr/local/bin/reckon
USER 65532:65532
WORKDIR /home/reckon
ENTRYPOINT ["reckon"]
