apiVersion: batch/v1
kind: CronJob
metadata:
  name: delirium-cds-census
spec:
  # Take this out once config.toml has a source under [clients.census].
  suspend: true
  schedule: "0 5 * * *"
  # It must be `timezone` in config.toml.
  timeZone: America/New_York
  concurrencyPolicy: Forbid
  # A late run makes the same list, so it is still worth starting.
  startingDeadlineSeconds: 43200
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 32400
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: census
              image: delirium-cds
              # --quiet keeps patients out of the log.
              args: [census, --config=config.toml, --quiet]
              env:
                - name: PGPASSWORD
                  valueFrom:
                    secretKeyRef: {name: delirium-cds-db, key: password}
                - {name: PGSSLROOTCERT, value: /etc/database/ca.crt}
                - {name: TMPDIR, value: /tmp}
                # For key_env in [clients.census.remote].
                - name: DELIRIUM_CDS_CENSUS_KEY
                  valueFrom:
                    secretKeyRef: {name: delirium-cds-census, key: key.pem, optional: true}
              resources:
                requests: {cpu: "1", memory: 1Gi, ephemeral-storage: 20Gi}
                limits: {cpu: "2", memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /etc/delirium-cds, readOnly: true}
                - {name: database-ca, mountPath: /etc/database, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: config
              configMap: {name: delirium-cds}
            - name: database-ca
              secret:
                secretName: delirium-cds-db
                items: [{key: ca.crt, path: ca.crt}]
            # On the node's disk, where it holds charts while the run lasts.
            - name: tmp
              emptyDir: {sizeLimit: 20Gi}
