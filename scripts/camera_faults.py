"""Cameras going blind under a real `fedfire watch`, at its default times.

    python -m scripts.camera_faults VIDEOS

One is down at the start, and later one is killed, one stalled and two freeze. Each must give its
fault within 30 s and recover unaided, and neither the steady nor the still one may give any.
"""

import json
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

from tests.support import services
from tests.support.runs import COMMAND

FREEZES_S, THAWS_S = 20, 65
H264 = ("-c:v", "libx264", "-preset", "veryfast", "-bf", 0, "-pix_fmt", "yuv420p")
source = Path(sys.argv[1]) / "neutral" / "highway_trees.mp4"

with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
    folder = Path(name)
    clips = dict.fromkeys(("steady", "down", "killed", "stalled"), folder / "busy.mp4")
    services.ffmpeg("-i", source, "-r", 15, *H264, "-g", 30, clips["steady"])
    hold = f"fps=15,loop={15 * (THAWS_S - FREEZES_S)}:1:{15 * FREEZES_S},setpts=N/15/TB"
    for camera, rate in (
        ("frozen", ("-crf", 23)),
        ("frozen at a fixed bit rate", ("-b:v", "500k")),
    ):
        clips[camera] = folder / f"{camera}.mp4"
        services.ffmpeg("-i", source, "-vf", hold, *H264, "-g", 30, *rate, clips[camera])
    services.ffmpeg("-i", source, "-frames:v", 1, folder / "1.png")
    clips["still"], noise = (
        folder / "still.mp4",
        ("-vf", "noise=alls=2:allf=t", "-t", 100, "-r", 15),
    )
    services.ffmpeg(
        "-loop", 1, "-i", folder / "1.png", *noise, *H264, "-g", 150, "-crf", 32, clips["still"]
    )

    server = stack.enter_context(services.rtsp_server(folder))
    publishers = {
        c: services.publisher(server, str(n), clip) for n, (c, clip) in enumerate(clips.items())
    }
    place = f"rtsp://viewer:{quote(services.RTSP_PASSWORD, safe='')}@127.0.0.1:{server.port}"
    tables = (f"[[camera]]\nname = '{c}'\nsource = '{place}/{n}'\n" for n, c in enumerate(clips))
    (folder / "watch.toml").write_text("".join(tables))
    command = [*COMMAND, "watch", "--config", folder / "watch.toml", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    watch, heard = subprocess.Popen(command, **pipes), {}
    stack.callback(watch.terminate)
    next(line for line in watch.stderr if line.startswith("Watching"))
    began_s = time.monotonic()

    def listen():
        for event in map(json.loads, watch.stdout):
            heard.setdefault((event["camera"], event["event"]), (time.monotonic() - began_s, event))

    threading.Thread(target=listen, daemon=True).start()
    for camera, publisher in publishers.items():
        stack.callback(publisher.stop)
        if camera != "down":
            publisher.start()
    time.sleep(FREEZES_S)
    publishers["killed"].stop()
    publishers["stalled"].process.send_signal(signal.SIGSTOP)
    time.sleep(THAWS_S - FREEZES_S)
    for camera in ("down", "killed", "stalled"):
        publishers[camera].stop()
        publishers[camera].start()
    time.sleep(20)

failed = False
for camera in clips:
    start, end = (heard.get((camera, kind)) for kind in ("fault_start", "fault_end"))
    if camera in ("steady", "still") or not (start and end):
        failed |= bool(start) or camera not in ("steady", "still")
        print(f"{camera}: {start[1]['label'] if start else 'no fault'}")
        continue
    after_s = start[0] - FREEZES_S * (camera != "down")
    failed |= not 0 < after_s <= 30
    well_s = end[0] - THAWS_S
    print(
        f"{camera}: {start[1]['label']} after {after_s:.0f} s, well {well_s:.0f} s after its return"
    )
sys.exit(failed)
