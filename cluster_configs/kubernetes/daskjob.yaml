# One job on a cluster of its own, through the Dask operator. See docs/clusters/kubernetes.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: daskfcm
spec:
  job:
    spec:
      restartPolicy: OnFailure # it continues from its checkpoint
      containers:
        - name: job
          image: &image registry.example.org/daskfcm:latest
          args: [daskfcm, run, /job/job.yaml, --cluster, /job/cluster.yaml]
          envFrom: &credentials
            - secretRef: {name: daskfcm-storage, optional: true}
          volumeMounts:
            - {name: job, mountPath: /job}
      volumes:
        - name: job
          configMap: {name: daskfcm-job}
  cluster:
    spec:
      worker:
        replicas: 4
        spec:
          containers:
            - name: worker
              image: *image
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "2", --memory-limit, 2GiB]
              envFrom: *credentials
              resources:
                requests: {cpu: "2", memory: 2Gi}
                limits: {memory: 2Gi}
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler]
              envFrom: *credentials
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: daskfcm
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
            - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
