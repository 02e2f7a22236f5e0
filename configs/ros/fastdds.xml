<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS sizes a sender's shared memory at twice this. Its own 512 kB holds neither an image nor a cloud. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="skyground" is_default_profile="true">
    <rtps>
      <sendSocketBufferSize>16777216</sendSocketBufferSize>
    </rtps>
  </participant>
</profiles>
