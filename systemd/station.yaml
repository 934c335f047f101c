# A station file. Paths are relative to this file. Check it with: depthgate doctor --config THIS_FILE
station: "line1"
recipe: line1.recipe
state_dir: /var/lib/depthgate/line1
# tensorrt, cuda or cpu. A GPU runtime never falls back to the CPU; auto takes the best that works.
runtime: auto

camera:
  source: realsense
  # serial: "123456789012"     # needed when several cameras are attached

trigger:
  mode: free                   # free: follow parts through the view; plc: on command; every: each frame
  deadline_ms: 500             # less than a part needs from the camera to the gate

mqtt:
  host: 127.0.0.1
  port: 1883

record:
  quota_mb: 10000

web:
  port: 8080                   # each station on a machine needs its own; 0 turns it off

# modbus:
#   clients: [192.168.0.10]

# opcua:
#   port: 4840

# sparkplug:
#   group: plant1

# shifts: {early: "06:00", late: "14:00", night: "22:00"}
