# Solr with a password, on 127.0.0.1, and a worker that ingests IMAGES. See docs/solr.md.
name: visword

x-password: &password ${VISWORD_SOLR_PASSWORD:?set VISWORD_SOLR_PASSWORD to a long random word}

x-solr: &solr
  image: solr:10.0.0
  command: solr-foreground
  restart: unless-stopped
  depends_on:
    secure:
      condition: service_completed_successfully
  environment:
    ZK_HOST: zookeeper:2181
    SOLR_HEAP: ${VISWORD_SOLR_HEAP:-2g}
    SOLR_LOG_LEVEL: WARN # INFO writes every query to disk
    PASSWORD: *password
  networks: [default, coordination]
  healthcheck:
    test: curl -fsu "visword:$$PASSWORD" "http://localhost:8983/solr/admin/collections?action=LIST"
    interval: 5s
    retries: 30

services:
  # Whoever reaches ZooKeeper can replace the password, so it has a network that only Solr shares.
  zookeeper:
    image: zookeeper:3.9
    restart: unless-stopped
    environment:
      ZOO_4LW_COMMANDS_WHITELIST: mntr,conf,ruok
      ZOO_ADMINSERVER_ENABLED: "false"
    networks: [coordination]
    volumes: [zookeeper:/data, zookeeper-log:/datalog]

  # In cloud mode, Solr reads its password from ZooKeeper alone. It is put there before any node starts.
  secure:
    build: .
    entrypoint: [python, -m, visword.solr.security, "zookeeper:2181"]
    environment:
      VISWORD_SOLR_PASSWORD: *password
    depends_on: [zookeeper]
    networks: [coordination]

  solr:
    <<: *solr
    hostname: solr
    ports: ["127.0.0.1:8983:8983"]
    volumes: [solr:/var/solr]

  solr2:
    <<: *solr
    hostname: solr2
    profiles: [cluster]
    ports: ["127.0.0.1:8984:8983"]
    volumes: [solr2:/var/solr]

  worker:
    build: .
    command: ingest /images
    environment:
      VISWORD_SOLR: http://solr:8983/solr
      VISWORD_SOLR_PASSWORD: *password
    depends_on:
      solr:
        condition: service_healthy
    volumes: ["${IMAGES:-./demo/images}:/images:ro", cache:/cache]

networks:
  coordination:
    internal: true

volumes:
  zookeeper:
  zookeeper-log:
  solr:
  solr2:
  cache:
