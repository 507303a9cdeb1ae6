# Prometheus alert rules for `headsync serve`. The annotation `stack_alarm` names the same alarm in template.yaml.
#
# Exempt: ReceiverCrashesAlarm. The receiver is part of the server's process, so a crash that lasts fires HeadsyncDown.
# Exempt: ReceiverThrottlesAlarm. It reports Lambda's concurrency quota, which does not apply to a server.
groups:
  - name: headsync
    rules:
      - alert: HeadsyncStalledSites
        expr: headsync_stalled_sites > 0
        labels:
          severity: warning
        annotations:
          summary: A source, a target or the workers prevent a site from converging.
          description: "`headsync status --behind` gives the cause, and `headsync why SITE` gives the next step."
          stack_alarm: StalledSitesAlarm

      - alert: HeadsyncUnreachableSites
        expr: headsync_unreachable_sites > 0
        labels:
          severity: warning
        annotations:
          summary: The repo or the branch of a site cannot be read.
          description: "Run `headsync status --state unreachable`. Restore the access, or remove the site."
          stack_alarm: UnreachableSitesAlarm

      - alert: HeadsyncDeadLetters
        expr: headsync_dead_letters > 0
        labels:
          severity: warning
        annotations:
          summary: A deploy or an event has failed its last attempt, or a record is corrupt.
          description: "`headsync dead list` gives the last error. Fix the target, then run `headsync dead retry --all`."
          stack_alarm: DeadLettersAlarm

      - alert: HeadsyncStaleSite
        expr: headsync_oldest_stale_seconds > 3600
        labels:
          severity: critical
        annotations:
          summary: A site has been behind its branch for over an hour.
          description: "Run `headsync status --behind`, then `headsync why SITE`."
          stack_alarm: StaleSiteAlarm

      # Remove this rule if no webhook is configured.
      - alert: HeadsyncWebhooksFailing
        expr: >-
          increase(headsync_pushes_found_total[1h]) / increase(headsync_pushes_total[1h]) > 0.2
          and increase(headsync_pushes_found_total[1h]) >= 3
        labels:
          severity: warning
        annotations:
          summary: Sweeps find over a fifth of the pushes, so webhooks are being lost.
          description: "`headsync doctor` checks the webhook's URL and its latest delivery."
          stack_alarm: WebhooksFailingAlarm

      - alert: HeadsyncReceiverErrors
        expr: increase(headsync_receiver_errors_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: The server has failed to store a request.
          description: "The server's log gives the cause. Check the free space of its data directory."
          stack_alarm: ReceiverErrorsAlarm

      # If sweeps stop while the server is running, HeadsyncStalledSites fires.
      - alert: HeadsyncDown
        expr: up{job="headsync"} == 0 or absent(up{job="headsync"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No scrape has succeeded for two minutes, so the other alerts have no data.
          description: "Check that the server is running, and that the scrape's token is valid."
          stack_alarm: SweepsStoppedAlarm
