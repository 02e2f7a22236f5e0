# Nav2's local costmap, fed by `skyground ros`. Merge it into your own parameter file.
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
        # The points lie on the ground, which a slope puts above or below odom's zero.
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
          expected_update_rate: 0.5  # seconds; a blind or stopped camera sends none, and the controller then waits
        clears:
          topic: /skyground/camera/scan
          data_type: "LaserScan"
          marking: false
          clearing: true
          inf_is_valid: true
          # Set it to the scan's range_min. With less, what the robot has come too near to see is forgotten.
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
          class_types: ["paved", "rough", "blocked"]
          paved:
            classes: ["road", "pavement"]
            base_cost: 0
            max_cost: 0
          rough:
            classes: ["trail", "grass"]
            base_cost: 120
            max_cost: 120
          blocked:
            classes: ["water", "building", "fence", "pole", "vegetation", "person", "vehicle", "other", "sky", "unknown"]
            base_cost: 254
            max_cost: 254
            dominant_priority: true

      inflation_layer:
        plugin: "nav2_costmap_2d::InflationLayer"
        inflation_radius: 0.7
        cost_scaling_factor: 3.0
