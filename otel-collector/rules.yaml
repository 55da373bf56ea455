# Prometheus rules for one truerun service. The thresholds are starting points. See docs/operations.md.
groups:
  # Every server reports the same totals, so these take the maximum and never the sum. They look back two minutes because
  # a total that fell, when the server with the newest value stopped, would look like a counter that had restarted.
  - name: truerun-totals
    rules:
      - record: tenant_reason:truerun_usage_runs_total:max
        expr: max by (truerun_tenant, truerun_terminal_reason) (max_over_time(truerun_usage_runs_total[2m]))
      - record: tenant:truerun_usage_cost_total:max
        expr: max by (truerun_tenant) (max_over_time(truerun_usage_cost_total[2m]))
      - record: tenant_type:truerun_usage_tokens_total:max
        expr: max by (truerun_tenant, gen_ai_token_type) (max_over_time(truerun_usage_tokens_total[2m]))
      - record: tenant:truerun_usage_calls_without_usage_total:max
        expr: max by (truerun_tenant) (max_over_time(truerun_usage_calls_without_usage_total[2m]))

  - name: truerun-alerts
    rules:
      - alert: TruerunFailureRate
        expr: |
          sum(increase(tenant_reason:truerun_usage_runs_total:max{truerun_terminal_reason!~"completed|cancelled"}[15m]))
            / sum(increase(tenant_reason:truerun_usage_runs_total:max[15m])) > 0.25
          and sum(increase(tenant_reason:truerun_usage_runs_total:max[15m])) >= 10
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value | humanizePercentage }} of the runs of the last 15 minutes failed'
          description: GET /v1/usage?by=reason&since=15m shows why.

      - alert: TruerunCost
        expr: increase(tenant:truerun_usage_cost_total:max[1h]) > 50
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.truerun_tenant }} spent ${{ $value | printf "%.0f" }} in the last hour'
          description: GET /v1/usage?by=model&since=1h&tenant={{ $labels.truerun_tenant }} shows on what.

      - alert: TruerunBudget
        expr: max by (truerun_tenant, truerun_budget_kind) (truerun_budget_spent / truerun_budget_limit) >= 0.9
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.truerun_tenant }} has used {{ $value | humanizePercentage }} of its {{ $labels.truerun_budget_kind }} budget'
          description: At 100% its runs stop, and new ones are refused. Raise the budget in config if that is not wanted.

      - alert: TruerunQueueAge
        expr: max by (truerun_tenant) (truerun_queue_oldest_age_seconds) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'A run of {{ $labels.truerun_tenant }} has waited for {{ $value | humanizeDuration }}'
          description: If all slots are in use, add workers. Otherwise check the tenant's concurrency, and each worker's /readyz.

      - alert: TruerunNoWorkers
        expr: max(truerun_workers) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker is taking runs
          description: Runs are still accepted, and wait in the queue. Start a worker.

      # In these two cases the alerts above have no data, and so cannot fire.
      - alert: TruerunQueueUnreachable
        expr: truerun_queue_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} cannot read the queue'
          description: Check Valkey, and the log of that process.

      - alert: TruerunNoServers
        expr: absent(truerun_usage_cost_total)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No server reports its metrics
          description: Check that a server is up and reaches the queue, and that Prometheus sends the operator's token.
