# For a Prometheus that does not discover pods by their annotations yet. It needs the right to list and watch them.
scrape_configs:
  - job_name: picket
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [picket]}
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: operations}
      - {action: labelmap, regex: __meta_kubernetes_pod_label_(job|role)}
