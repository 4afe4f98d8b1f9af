# Rules over webhook.metrics(). The day and the 15 minutes are yours to change.
groups:
  - name: webhook_ledger
    rules:
      - alert: WebhookLedgerAtRisk
        expr: webhook_doctor_findings{severity="error"} > 0
        labels: {severity: page}
        annotations:
          summary: A promise is at risk, or a source cannot verify. Read webhook.doctor().

      - alert: WebhookSourceSilent
        expr: time() - webhook_last_accepted_timestamp_seconds > 86400
        labels: {severity: ticket}
        annotations:
          summary: Source {{ $labels.source }} has accepted nothing for a day.

      - alert: WebhookSourceOnlyRejects
        expr: webhook_source_only_rejects > 0
        for: 30m
        labels: {severity: page}
        annotations:
          summary: Source {{ $labels.source }} rejects or ignores its deliveries. Read the hints in webhook.rejected_deliveries.

      - alert: WebhookRealEventsRefused
        expr: |
          time() - webhook_last_rejected_timestamp_seconds{
            reason=~"no_event_id|bad_event_id|body_too_large|no_active_secret"} < 3600
        labels: {severity: page}
        annotations:
          summary: Source {{ $labels.source }} refused a delivery as {{ $labels.reason }}.

      - alert: WebhookDeadJobs
        expr: webhook_consumer_dead_jobs > 0
        labels: {severity: ticket}
        annotations:
          summary: Consumer {{ $labels.consumer }} has dead jobs. Read last_error in webhook.jobs.

      - alert: WebhookJobsFailing
        expr: webhook_consumer_failing_jobs > 0
        labels: {severity: page}
        annotations:
          summary: Jobs of consumer {{ $labels.consumer }} keep failing. Read last_error in webhook.jobs, and after the fix call webhook.requeue_jobs().

      - alert: WebhookJobsPostponed
        expr: webhook_consumer_postponed_jobs > 0
        labels: {severity: ticket}
        annotations:
          summary: Jobs of consumer {{ $labels.consumer }} still wait for something. Look for it with webhook.find().

      - alert: WebhookEventsUnused
        expr: webhook_source_unused > 0
        labels: {severity: ticket}
        annotations:
          summary: Nothing acts on the events of source {{ $labels.source }}. Subscribe to them, then call webhook.enqueue_jobs().

      - alert: WebhookSecretNeverMatched
        expr: webhook_source_unmatched_secrets > 0
        labels: {severity: ticket}
        annotations:
          summary: A secret of source {{ $labels.source }} has never matched. Compare it with the provider's, or retire it.

      - alert: WebhookConsumerLags
        expr: webhook_consumer_lag_seconds > 900
        labels: {severity: page}
        annotations:
          summary: A job of consumer {{ $labels.consumer }} has been due for over 15 minutes.

      - alert: WebhookMetricsMissing
        expr: absent(webhook_doctor_findings)
        for: 10m
        labels: {severity: page}
        annotations:
          summary: Nothing is reading webhook.metrics(), so no other rule can fire.
