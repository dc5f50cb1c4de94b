# Prometheus rules for Outrider's servers, which are scraped as the job `outrider`.
# See docs/guides/monitoring.md.
groups:
  - name: outrider
    rules:
      - alert: OutriderDown
        expr: absent(up{job="outrider"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Outrider server answers. Agents wait 15 minutes, and then leave their state on their nodes.

      - alert: OutriderDatabaseDown
        expr: outrider_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The database does not answer {{ $labels.instance }}.

      - alert: OutriderBlobStoreDown
        expr: outrider_blob_store_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The bucket does not answer {{ $labels.instance }}, so no state can be read or stored.

      - alert: OutriderApplyLost
        expr: max(outrider_stranded_workspaces) > 0
        labels: { severity: warning }
        annotations:
          summary: A lost apply has left a workspace locked. Run `outrider recover`.

      - alert: OutriderRunsWait
        expr: max(outrider_longest_wait_seconds) > 600
        labels: { severity: warning }
        annotations:
          summary: A run has had no agent for ten minutes. Run `outrider check`.

      - alert: OutriderRequestsFail
        expr: >-
          sum(rate(outrider_http_requests_total{status=~"5.."}[5m]))
          / sum(rate(outrider_http_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: More than 5 % of requests fail. The servers' logs say why.

      - alert: OutriderCertificateExpires
        expr: min(outrider_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: The certificate expires within 14 days. Run `outrider site certificate`.
