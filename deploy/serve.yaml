# SCREENASR_TOKEN=... serve run deploy/serve.yaml
http_options:
  host: 127.0.0.1 # 0.0.0.0 behind a load balancer that terminates TLS
  port: 8765
logging_config:
  enable_access_log: false # a Deepgram URL holds the user's terms
applications:
  - name: screenasr
    import_path: screenasr.server.ray_serve:application
    args:
      model: tdt
    deployments:
      - name: screenasr
        ray_actor_options:
          num_cpus: 2
        # Each open stream is an ongoing request. So is each broadcast subscriber, which costs far less.
        max_ongoing_requests: 600
        autoscaling_config:
          min_replicas: 1
          max_replicas: 100
          target_ongoing_requests: 4
          upscale_delay_s: 5
          downscale_delay_s: 600
        graceful_shutdown_timeout_s: 20 # after which its clients resume on another replica
