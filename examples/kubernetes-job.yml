# kubectl create configmap mcp-servers --from-file=servers.txt
# kubectl create secret generic mcp-behave --from-literal=token=mcpb_…
apiVersion: batch/v1
kind: Job
metadata:
  name: mcp-behave
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimitPerIndex: 2
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # The sandbox needs a user namespace, and a /proc of its own. Where a cluster allows neither, leave out
      # `hostUsers` and `securityContext`: the audit then falls back to a weaker isolation, and its report says which.
      hostUsers: false
      containers:
        - name: audit
          image: registry.example.test/mcp-behave:0.2.0 # built from this project's Dockerfile
          # The verdicts go to the dashboard, so only a failed push fails a pod.
          args: [batch, /list/servers.txt, --shard, $(JOB_COMPLETION_INDEX)/3, --jobs, "2", --push, --fail-on, never, --format, summary]
          env:
            - name: MCP_BEHAVE_DASHBOARD_URL
              value: https://audits.example.test
            - name: MCP_BEHAVE_TOKEN
              valueFrom:
                secretKeyRef: {name: mcp-behave, key: token}
          securityContext:
            procMount: Unmasked
            seccompProfile: {type: Unconfined}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 8Gi}
          volumeMounts:
            - {name: list, mountPath: /list, readOnly: true}
      volumes:
        - name: list
          configMap: {name: mcp-servers}
