# Bowline, with the libraries that a model reaches for to make documents. See docs/operations/installing.md.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked --package bowline \
    && scripts/licences.py --notices >THIRD-PARTY-NOTICES

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates fonts-dejavu-core git poppler-utils tini \
    && rm -rf /var/lib/apt/lists/*
COPY deploy/requirements.txt /usr/local/share/bowline/
RUN pip install --no-cache-dir --only-binary :all: --requirement /usr/local/share/bowline/requirements.txt \
    && useradd --create-home --uid 1000 bowline \
    && install --directory --mode 1777 /state /workspace
COPY --from=build /source/target/dist/bowline /usr/local/bin/
COPY --from=build /source/LICENSE /source/THIRD-PARTY-NOTICES /usr/local/share/bowline/

USER bowline
ENV BOWLINE_HOME=/state/bowline
VOLUME /state
WORKDIR /workspace
ENTRYPOINT ["tini", "--", "bowline"]
