# One process with all of Temporal's services, on loopback. The variables are filled in for each run.
log: {stdout: true, level: error}
persistence:
  defaultStore: main
  visibilityStore: visibility
  numHistoryShards: 16
  datastores:
    main:
      sql: &sql
        pluginName: postgres12_pgx
        databaseName: $DATABASE
        connectAddr: $POSTGRES
        connectProtocol: tcp
        user: $USER
        password: $PASSWORD
        maxConns: 32
        maxIdleConns: 32
    visibility:
      sql: {<<: *sql, databaseName: $VISIBILITY, maxConns: 8, maxIdleConns: 8}
global:
  membership: {maxJoinDuration: 30s, broadcastAddress: 127.0.0.1}
services:
  frontend: {rpc: {grpcPort: $FRONTEND, membershipPort: $PORT, bindOnIP: 127.0.0.1}}
  matching: {rpc: {grpcPort: $PORT, membershipPort: $PORT, bindOnIP: 127.0.0.1}}
  history: {rpc: {grpcPort: $PORT, membershipPort: $PORT, bindOnIP: 127.0.0.1}}
  worker: {rpc: {grpcPort: $PORT, membershipPort: $PORT, bindOnIP: 127.0.0.1}}
clusterMetadata:
  failoverVersionIncrement: 10
  masterClusterName: active
  currentClusterName: active
  clusterInformation:
    active: {enabled: true, initialFailoverVersion: 1, rpcName: frontend, rpcAddress: "127.0.0.1:$FRONTEND"}
dcRedirectionPolicy: {policy: noop}
dynamicConfigClient: {filepath: $DYNAMIC, pollInterval: 1m}
