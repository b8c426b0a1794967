# PostgreSQL, Kafka and three relays, for development. From the host:
#   DATABASE_URL=postgres://inorder:inorder@127.0.0.1:5432/inorder KAFKA_BROKERS=127.0.0.1:9092

x-inorder: &inorder
  build: .
  environment:
    DATABASE_URL: postgres://inorder:inorder@postgres/inorder
    KAFKA_BROKERS: kafka:19092

services:
  postgres:
    image: postgres:18
    command: [postgres, -c, wal_level=logical]
    environment:
      POSTGRES_USER: inorder
      POSTGRES_PASSWORD: inorder
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, because the server that initialises the data listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=inorder]
      interval: 1s
      retries: 60

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_NUM_PARTITIONS: 6
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # By default they go with the container, while PostgreSQL remembers having published them.
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]

  migrate:
    <<: *inorder
    command: [migrate, up]
    depends_on:
      postgres: { condition: service_healthy }

  # A relay waits for Kafka by itself.
  relay:
    <<: *inorder
    restart: unless-stopped
    deploy: { replicas: 3 }
    depends_on:
      migrate: { condition: service_completed_successfully }
      kafka: { condition: service_started }

volumes:
  postgres:
  kafka:
