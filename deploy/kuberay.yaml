# A RayJob for KubeRay 1.5.1 or newer: a head that runs no trials, and up to four GPU workers that scale from zero.
# It has never been applied to a Kubernetes cluster. Set the image and the claim. See docs/guides/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: kpray
spec:
  entrypoint: kpray run /study/sweep.yaml --out /study/results
  backoffLimit: 2  # a retry resumes from the store
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {idleTimeoutSeconds: 600}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          containers:
            - name: head
              image: &image registry.example.com/kpray:latest  # built from deploy/Dockerfile
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: study, mountPath: /study}
          volumes:
            - name: study  # the sweep file, its inputs and the results. Workers do not need it
              persistentVolumeClaim: {claimName: kpray-study}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}  # without the last key, trials run on CPUs
