"""Many RTSP cameras on a real `fedfire watch`, beside decoding the same streams alone.

    python -m benchmarks.many_cameras VIDEOS FLAME_CLIP [--cameras 32 --busy 8 --size 640x480]

VIDEOS is the folder of the clips. The busy cameras show traffic or people, and the others a still
scene with sensor noise. One busy camera shows the first 5 s of FLAME_CLIP again and again, and
every two minutes the rest of it, in which a flame appears. One still camera shows a frame from just
before that flame, and then the flame. All are H.264 at 15 frames/s, with a key frame every 2 s, and
their publishers only copy.
"""

import argparse
import json
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

import av
import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support import services
from tests.support.runs import COMMAND

BUSY = ("city_traffic_day", "highway_trees", "kiosk_cctv", "street_night_car_lights")
STILL = ("car_park", "lab_red_bag")
NOISE = ",noise=alls=5:allf=t"
WARM_UP_S, FLOOR_S = 30, 40
ONSET_S, FLAME_S, QUIET_TURNS = 5, 10, 22
CYCLE_S = QUIET_TURNS * ONSET_S + FLAME_S
LEADS_S = {"busy-flame": 0, "still-flame": 0.2}
"""The time from the key frame at which each camera's flame clip begins, to its flame."""


def make_clips(options, folder):
    width, height = map(int, options.size.split("x"))
    rate = round(700_000 * (width * height / (640 * 480)) ** 0.75)
    encoding = (
        "-r",
        15,
        "-c:v",
        "libx264",
        "-preset",
        "veryfast",
        "-g",
        30,
        "-bf",
        0,
        "-b:v",
        rate,
    )

    def encode(name, *source, filters=""):
        scaled = f"scale={width}:{height},setsar=1,format=yuv420p{filters}"
        services.ffmpeg(*source, "-vf", scaled, *encoding, folder / f"{name}.mp4")

    for name in BUSY:
        encode(name, "-i", options.videos / "neutral" / f"{name}.mp4", "-t", 16)
    for name in STILL:
        source = options.videos / "neutral" / f"{name}.mp4"
        services.ffmpeg("-i", source, "-frames:v", 1, folder / "1.png")
        encode(name, "-loop", 1, "-i", folder / "1.png", "-t", 12, filters=NOISE)
    encode("before", "-i", options.flame_clip, "-t", ONSET_S)
    encode("after", "-ss", ONSET_S, "-i", options.flame_clip, "-t", FLAME_S)
    (folder / "parts").write_text("file before.mp4\n" * QUIET_TURNS + "file after.mp4\n")
    services.ffmpeg("-f", "concat", "-i", folder / "parts", "-c", "copy", folder / "flame.mp4")
    start = ("-ss", ONSET_S - LEADS_S["still-flame"], "-i", options.flame_clip)
    services.ffmpeg(*start, "-frames:v", 1, folder / "1.png")
    encode("held", "-loop", 1, "-i", folder / "1.png", "-t", 2 * ONSET_S, filters=NOISE)
    encode("lit", *start, "-t", FLAME_S, filters=NOISE)
    (folder / "parts").write_text("file held.mp4\n" * (QUIET_TURNS // 2) + "file lit.mp4\n")
    services.ffmpeg("-f", "concat", "-i", folder / "parts", "-c", "copy", folder / "still.mp4")
    cameras = {f"busy-{at}": BUSY[at % len(BUSY)] for at in range(options.busy - 1)}
    cameras |= {f"still-{at}": STILL[at % 2] for at in range(options.cameras - options.busy - 1)}
    cameras |= {"busy-flame": "flame", "still-flame": "still"}
    return {camera: folder / f"{name}.mp4" for camera, name in cameras.items()}


def scrape(port):
    page = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
    samples = (s for family in text_string_to_metric_families(page) for s in family.samples)
    return {(s.name, s.labels.get("camera", ""), s.labels.get("le")): s.value for s in samples}


def total(values, name, cameras="", edge=None):
    return sum(
        v for (n, c, e), v in values.items() if (n, e) == (name, edge) and c.startswith(cameras)
    )


def percentile(values, name, share, cameras=""):
    edges = sorted({e for n, _, e in values if n == f"{name}_bucket"}, key=float)
    wanted = share * total(values, f"{name}_count", cameras)
    return next(e for e in edges if total(values, f"{name}_bucket", cameras, e) >= wanted)


def ours(urls, folder, minutes, published_s):
    port, config = services.free_port(), folder / "watch.toml"
    cameras = (f"[[camera]]\nname = '{name}'\nsource = '{url}'\n" for name, url in urls.items())
    config.write_text(f"metrics = {port}\n{''.join(cameras)}")
    command = [*COMMAND, "watch", "--config", config, "--json"]
    watch = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        time.sleep(WARM_UP_S)
        before, resident_mb, others_s = scrape(port), [], _busy_s()
        for _ in range(10):
            time.sleep(6 * minutes)
            resident_mb.append(watch.memory_info().rss // 10**6)
        rise = {key: value - before.get(key, 0) for key, value in scrape(port).items()}
        machine_cores = (_busy_s() - others_s) / (60 * minutes)
    finally:
        watch.terminate()
    ended_s = time.time()
    events = [json.loads(line) for line in watch.communicate()[0].splitlines()]
    age, seconds = "fedfire_frame_age_seconds", 60 * minutes
    for kind in ("busy", "still"):
        passes = total(rise, "fedfire_passes_total", kind) / seconds
        print(
            f"{passes / sum(name.startswith(kind) for name in urls):.2f} passes/s a {kind} camera"
        )
    cores = total(rise, "process_cpu_seconds_total") / seconds
    print(f"Frame age: 95% within {percentile(rise, age, 0.95)} s")
    print(f"{cores:.2f} cores, of {machine_cores:.2f} in use on the machine")
    print(f"Resident MB at each tenth of the run: {resident_mb}")
    starts = [event for event in events if event["event"].endswith("_start")]
    flames = [e for e in starts if e["camera"] in LEADS_S and e["event"] == "alarm_start"]
    for camera, lead_s in LEADS_S.items():
        first_s = published_s[camera] + QUIET_TURNS * ONSET_S + lead_s
        times_s = [
            datetime.fromisoformat(e["utc"]).timestamp() for e in flames if e["camera"] == camera
        ]
        delays_s = [round((each - first_s) % CYCLE_S, 1) for each in times_s]
        shown = int((ended_s - first_s - FLAME_S) // CYCLE_S) + 1
        print(f"Of {shown} flames on {camera}, alarms after {delays_s} s")
    others = [(e["camera"], e["label"], e["reason"]) for e in starts if e not in flames]
    print(f"Other alarms and faults: {others}", flush=True)
    return cores


def _busy_s():
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.softirq


def decoding_alone(urls):
    started, stopped = set(), threading.Event()

    def read(url):
        with av.open(url, options={"rtsp_transport": "tcp"}) as container:
            for _ in container.decode(video=0):
                started.add(url)
                if stopped.is_set():
                    return

    threads = [threading.Thread(target=read, args=[url]) for url in urls.values()]
    for thread in threads:
        thread.start()
    services.eventually(lambda: len(started) == len(urls))
    time.sleep(3)  # Until what was read ahead has been decoded.
    began_s = time.process_time()
    time.sleep(FLOOR_S)
    cores = (time.process_time() - began_s) / FLOOR_S
    stopped.set()
    for thread in threads:
        thread.join()
    return cores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("flame_clip", type=Path)
    for name, default in (("cameras", 32), ("busy", 8), ("size", "640x480"), ("minutes", 20.0)):
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        server, urls = stack.enter_context(services.rtsp_server(Path(name))), {}
        published_s = {}
        for camera, clip in make_clips(options, Path(name)).items():
            if camera in LEADS_S:
                time.sleep(5)  # Once the others have started, this one starts without delay.
                published_s[camera] = time.time()
            stack.enter_context(services.publisher(server, camera, clip))
            login = f"viewer:{quote(services.RTSP_PASSWORD, safe='')}"
            urls[camera] = f"rtsp://{login}@127.0.0.1:{server.port}/{camera}"
        used = ours(urls, Path(name), options.minutes, published_s)
        floor = decoding_alone(urls)
        print(
            f"Decoding alone takes {floor:.2f} cores, and the watch {used / floor:.2f} times that."
        )


if __name__ == "__main__":
    main()
