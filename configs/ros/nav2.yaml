# Nav2's costmaps and collision monitor, fed by `skyground ros`. Merge it into your own parameter file.
local_costmap:
  local_costmap:
    ros__parameters:
      global_frame: odom
      robot_base_frame: base_link
      rolling_window: true
      width: 20
      height: 20
      resolution: 0.1
      update_frequency: 10.0
      # Add "semantic_layer" for costs by kind. It is a package of its own: semantic_segmentation_layer.
      plugins: ["obstacle_layer", "inflation_layer"]

      obstacle_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        # The points are 0.3 m over the ground, which a slope puts above or below odom's zero.
        min_obstacle_height: -100.0
        max_obstacle_height: 100.0
        observation_sources: marks clears
        # The scan cannot mark: Nav2 drops its -inf, and would take a valid +inf for an obstacle at range_max.
        marks:
          topic: /skyground/camera/obstacles
          data_type: "PointCloud2"
          marking: true
          clearing: false
          obstacle_max_range: 10.0
          min_obstacle_height: -100.0
          max_obstacle_height: 100.0
          expected_update_rate: 0.5  # seconds; a blind or stopped camera sends none
        clears:
          topic: /skyground/camera/scan
          data_type: "LaserScan"
          marking: false
          clearing: true
          inf_is_valid: true
          # Set it to the scan's range_min. With less, marks go when Skyground's map forgets them.
          raytrace_min_range: 8.0
          raytrace_max_range: 12.0
          min_obstacle_height: -100.0
          max_obstacle_height: 100.0
          expected_update_rate: 0.5

      semantic_layer:
        plugin: "semantic_segmentation_layer::SemanticSegmentationLayer"
        observation_sources: camera
        camera:
          segmentation_topic: /skyground/camera/kinds
          confidence_topic: /skyground/camera/kind_confidence
          labels_topic: /skyground/camera/kind_label_info
          pointcloud_topic: /skyground/camera/points
          max_obstacle_distance: 10.0
          tile_map_decay_time: 2.0
          use_cost_selection: true
          # Every name in kind_label_info must be here, your own kinds too.
          class_types: ["paved", "rough", "passing", "blocked"]
          paved:
            classes: ["road", "pavement"]
            base_cost: 0
            max_cost: 0
          rough:
            classes: ["trail", "grass"]
            base_cost: 120
            max_cost: 120
          # This layer never resets a tile that has expired, so what can move is left to the obstacle layer.
          passing:
            classes: ["person", "vehicle", "other"]
            base_cost: 0
            max_cost: 0
          blocked:
            classes: ["water", "building", "fence", "pole", "vegetation", "sky", "unknown"]
            base_cost: 254
            max_cost: 254
            dominant_priority: true

      inflation_layer:
        plugin: "nav2_costmap_2d::InflationLayer"
        inflation_radius: 0.7
        cost_scaling_factor: 3.0

# Without the marks, the planner would lead through what the controller must avoid.
global_costmap:
  global_costmap:
    ros__parameters:
      plugins: ["static_layer", "obstacle_layer", "inflation_layer"]

      obstacle_layer:
        plugin: "nav2_costmap_2d::ObstacleLayer"
        min_obstacle_height: -100.0
        max_obstacle_height: 100.0
        observation_sources: marks clears
        marks:
          topic: /skyground/camera/obstacles
          data_type: "PointCloud2"
          marking: true
          clearing: false
          obstacle_max_range: 10.0
          min_obstacle_height: -100.0
          max_obstacle_height: 100.0
        clears:
          topic: /skyground/camera/scan
          data_type: "LaserScan"
          marking: false
          clearing: true
          inf_is_valid: true
          raytrace_min_range: 8.0  # as above
          raytrace_max_range: 12.0
          min_obstacle_height: -100.0
          max_obstacle_height: 100.0

collision_monitor:
  ros__parameters:
    base_frame_id: base_link
    source_timeout: 0.5
    polygons: ["stop_zone"]
    stop_zone:
      type: "circle"
      radius: 0.7  # the robot's, and its stopping distance
      action_type: "stop"
      min_points: 1
      max_points: 0  # Humble's way to say the same
    # Not the scan, whose -inf it drops.
    observation_sources: ["camera"]
    camera:
      type: "pointcloud"
      topic: /skyground/camera/obstacles
      # In base_link, which may be higher than the points.
      min_height: -100.0
      max_height: 100.0
