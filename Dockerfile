FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --profile dist --path . --root /out

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home hansa
COPY --from=build /out/bin/hansa /usr/local/bin/
USER hansa
# The host's home and the downloaded models.
VOLUME /home/hansa
EXPOSE 19789/tcp 19790/tcp 19790/udp
ENTRYPOINT ["hansa"]
CMD ["start"]
