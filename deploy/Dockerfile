# From the repository's root: docker build -f deploy/Dockerfile -t guanjia .
FROM python:3.14-slim

# git keeps memory's history and the repositories; ssh serves remotes and remote checks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git openssh-client tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /data --create-home guanjia

# Such as "[openai,embeddings]".
ARG EXTRAS=""
RUN --mount=target=/src \
    python -m pip install --no-cache-dir -c /src/deploy/constraints.txt "/src${EXTRAS}"

USER 10001
# A folder within the volume, since coding worktrees are kept beside the home.
ENV GUANJIA_HOME=/data/home
WORKDIR /data
VOLUME /data
ENTRYPOINT ["guanjia"]
CMD ["run"]
