# Scales worker.yaml by the work at hand. Take `replicas` out of that file, or each apply resets it.
# It needs Prometheus to scrape the dashboard, and prometheus-adapter with this rule:
#
#   externalRules:
#     - seriesQuery: rqprio_items
#       resources: { namespaced: false }
#       metricsQuery: sum(max by (queue, state) (<<.Series>>{<<.LabelMatchers>>}))
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: rqprio-worker
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: rqprio-worker }
  minReplicas: 1
  maxReplicas: 20
  metrics:
    - type: External
      external:
        metric:
          name: rqprio_items
          selector:
            matchLabels: { queue: jobs }
            # Running items count too, or workers that keep up would be scaled away.
            matchExpressions:
              - { key: state, operator: In, values: [ready, leased] }
        target:
          type: AverageValue
          averageValue: "16" # What one pod runs at once: --concurrency times --processes.
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300
