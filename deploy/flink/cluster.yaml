# A Flink session cluster with Beam's job server. Each task manager has a pool of signbeam workers beside it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: signbeam
---
# Neither Flink nor the job server asks who is calling, and both run the code they are sent.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-signbeam
spec:
  podSelector:
    matchLabels: {app: signbeam}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: signbeam}
---
apiVersion: v1
kind: Service
metadata:
  name: manager
spec:
  selector: {app: signbeam, part: manager}
  ports:
    - {name: rpc, port: 6123}
    - {name: blob, port: 6124}
    - {name: rest, port: 8081}
    - {name: artifacts, port: 8098}
    - {name: jobs, port: 8099}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: manager
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: signbeam, part: manager}
  template:
    metadata:
      labels: {app: signbeam, part: manager}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: flink
          image: flink:2.1.3-java21
          args: [jobmanager]
          env:
            - name: FLINK_PROPERTIES
              value: |
                jobmanager.rpc.address: manager
                blob.server.port: 6124
          resources:
            requests: {cpu: 500m, memory: 2Gi}
        - name: job-server
          image: apache/beam_flink_job_server:2.77.0-flink2.1
          args: [--flink-master=localhost:8081, --job-host=0.0.0.0, --expansion-port=-1]
          readinessProbe:
            tcpSocket: {port: 8099}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tasks
spec:
  replicas: 8
  selector:
    matchLabels: {app: signbeam, part: tasks}
  template:
    metadata:
      labels: {app: signbeam, part: tasks}
    spec:
      serviceAccountName: signbeam
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/arch: amd64}
      containers:
        - name: flink
          image: flink:2.1.3-java21
          args: [taskmanager]
          env:
            - name: FLINK_PROPERTIES
              value: |
                jobmanager.rpc.address: manager
                blob.server.port: 6124
                taskmanager.numberOfTaskSlots: 4
                taskmanager.memory.process.size: 3g
          resources:
            requests: {cpu: 250m, memory: 3Gi}
        - name: workers
          image: signbeam-worker
          args: [--worker_pool]
          resources:
            requests: {cpu: "4", memory: 6Gi}
