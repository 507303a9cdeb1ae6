# Run with `promtool test rules alerts.test.yml`.
rule_files:
  - alerts.yml

tests:
  - name: stalled site
    interval: 1m
    input_series:
      - { series: 'headsync_stalled_sites', values: 0 1 0 }
    alert_rule_test:
      - { alertname: HeadsyncStalledSites, eval_time: 0m, exp_alerts: [] }
      - alertname: HeadsyncStalledSites
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A source, a target or the workers prevent a site from converging.
              description: "`headsync status --behind` gives the cause, and `headsync why SITE` gives the next step."
              stack_alarm: StalledSitesAlarm
      - { alertname: HeadsyncStalledSites, eval_time: 2m, exp_alerts: [] }

  - name: unreachable site
    interval: 1m
    input_series:
      - { series: 'headsync_unreachable_sites', values: 0 1 0 }
    alert_rule_test:
      - { alertname: HeadsyncUnreachableSites, eval_time: 0m, exp_alerts: [] }
      - alertname: HeadsyncUnreachableSites
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The repo or the branch of a site cannot be read.
              description: "Run `headsync status --state unreachable`. Restore the access, or remove the site."
              stack_alarm: UnreachableSitesAlarm
      - { alertname: HeadsyncUnreachableSites, eval_time: 2m, exp_alerts: [] }

  - name: dead letter
    interval: 1m
    input_series:
      - { series: 'headsync_dead_letters', values: 0 1 0 }
    alert_rule_test:
      - { alertname: HeadsyncDeadLetters, eval_time: 0m, exp_alerts: [] }
      - alertname: HeadsyncDeadLetters
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A deploy or an event has failed its last attempt, or a record is corrupt.
              description: "`headsync dead list` gives the last error. Fix the target, then run `headsync dead retry --all`."
              stack_alarm: DeadLettersAlarm
      - { alertname: HeadsyncDeadLetters, eval_time: 2m, exp_alerts: [] }

  - name: site that is behind for over an hour
    interval: 1m
    input_series:
      - { series: 'headsync_oldest_stale_seconds', values: 3600 3601 0 }
    alert_rule_test:
      - { alertname: HeadsyncStaleSite, eval_time: 0m, exp_alerts: [] }
      - alertname: HeadsyncStaleSite
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: A site has been behind its branch for over an hour.
              description: "Run `headsync status --behind`, then `headsync why SITE`."
              stack_alarm: StaleSiteAlarm
      - { alertname: HeadsyncStaleSite, eval_time: 2m, exp_alerts: [] }

  - name: two lost webhooks, then a third
    interval: 1m
    input_series:
      - { series: 'headsync_pushes_total', values: 0x59 2x9 3x70 }
      - { series: 'headsync_pushes_found_total', values: 0x59 2x9 3x70 }
    alert_rule_test:
      - { alertname: HeadsyncWebhooksFailing, eval_time: 65m, exp_alerts: [] }
      - alertname: HeadsyncWebhooksFailing
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Sweeps find over a fifth of the pushes, so webhooks are being lost.
              description: "`headsync doctor` checks the webhook's URL and its latest delivery."
              stack_alarm: WebhooksFailingAlarm
      - { alertname: HeadsyncWebhooksFailing, eval_time: 135m, exp_alerts: [] }

  - name: lost webhooks that are a tenth of the pushes
    interval: 1m
    input_series:
      - { series: 'headsync_pushes_total', values: 0+10x60 }
      - { series: 'headsync_pushes_found_total', values: 0+1x60 }
    alert_rule_test:
      - { alertname: HeadsyncWebhooksFailing, eval_time: 60m, exp_alerts: [] }

  - name: request that is not stored, then a restart
    interval: 1m
    input_series:
      - { series: 'headsync_receiver_errors_total', values: 0 0 1x7 0x5 }
    alert_rule_test:
      - { alertname: HeadsyncReceiverErrors, eval_time: 1m, exp_alerts: [] }
      - alertname: HeadsyncReceiverErrors
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: The server has failed to store a request.
              description: "The server's log gives the cause. Check the free space of its data directory."
              stack_alarm: ReceiverErrorsAlarm
      - { alertname: HeadsyncReceiverErrors, eval_time: 8m, exp_alerts: [] }
      - { alertname: HeadsyncReceiverErrors, eval_time: 11m, exp_alerts: [] }

  - name: failed scrapes
    interval: 1m
    input_series:
      - { series: 'up{job="headsync"}', values: 1 0 0 0 1 }
    alert_rule_test:
      - { alertname: HeadsyncDown, eval_time: 2m, exp_alerts: [] }
      - alertname: HeadsyncDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: headsync }
            exp_annotations: &down
              summary: No scrape has succeeded for two minutes, so the other alerts have no data.
              description: "Check that the server is running, and that the scrape's token is valid."
              stack_alarm: SweepsStoppedAlarm
      - { alertname: HeadsyncDown, eval_time: 4m, exp_alerts: [] }

  - name: job without a target
    interval: 1m
    input_series:
      - { series: 'up{job="headsync"}', values: _ _ _ 1 }
    alert_rule_test:
      - { alertname: HeadsyncDown, eval_time: 1m, exp_alerts: [] }
      - alertname: HeadsyncDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: headsync }
            exp_annotations: *down
      - { alertname: HeadsyncDown, eval_time: 3m, exp_alerts: [] }
