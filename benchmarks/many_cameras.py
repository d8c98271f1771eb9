"""Twelve RTSP cameras on a real `fedfire watch`, beside a plain PyTorch loop.

    python -m benchmarks.many_cameras VIDEOS [MINUTES] [PEER_MINUTES]

VIDEOS is the folder of the clips. Four cameras show traffic or people, and eight a still scene with
sensor noise. All are H.264, 640 × 480, 15 frames/s, and their publishers only copy. The figures
come from the product's own metrics, so a percentile is the upper edge of its bucket. The peer
decodes the same streams, and scores each camera once a second with transformers' DINOv2-small.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import httpx
import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support import services
from tests.support.runs import COMMAND

BUSY = ("city_traffic_day", "highway_trees", "kiosk_cctv", "street_night_car_lights")
STILL = ("car_park", "lab_red_bag")
ENCODING = ("-r", 15, "-c:v", "libx264", "-preset", "veryfast", "-g", 30, "-bf", 0, "-b:v", "700k")
WARM_UP_S = 30


def make_clips(videos, folder):
    for name in BUSY:
        source = videos / "neutral" / f"{name}.mp4"
        services.ffmpeg("-i", source, "-t", 16, "-s", "640x480", *ENCODING, folder / f"{name}.mp4")
    for name in STILL:
        services.ffmpeg("-i", videos / "neutral" / f"{name}.mp4", "-frames:v", 1, folder / "1.png")
        noisy = ("-vf", "scale=640:480,format=yuv420p,noise=alls=5:allf=t", "-t", 12)
        services.ffmpeg(
            "-loop", 1, "-i", folder / "1.png", *noisy, *ENCODING, folder / f"{name}.mp4"
        )
    cameras = {f"busy-{at}": name for at, name in enumerate(BUSY)}
    cameras |= {f"still-{at}": STILL[at % len(STILL)] for at in range(8)}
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


def ours(urls, folder, minutes):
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
    events = [json.loads(line) for line in watch.communicate()[0].splitlines()]
    gap, age, seconds = "fedfire_look_gap_seconds", "fedfire_frame_age_seconds", 60 * minutes
    for kind in ("busy", "still"):
        mean_s = total(rise, f"{gap}_sum", kind) / total(rise, f"{gap}_count", kind)
        print(f"{kind}: a look every {mean_s:.2f} s, none over {percentile(rise, gap, 1, kind)} s")
    cores, looks = total(rise, "process_cpu_seconds_total") / seconds, total(rise, f"{age}_count")
    tiles = total(rise, "fedfire_passes_total") - looks
    print(f"Frame age: 95% within {percentile(rise, age, 0.95)} s")
    print(f"{looks / seconds:.1f} frames and {tiles / seconds:.1f} tiles a second")
    print(f"{cores:.2f} cores, of {machine_cores:.2f} in use on the machine")
    print(f"Resident MB at each tenth of the run: {resident_mb}")
    print(f"Events: {[(e['camera'], e['event'], e['label']) for e in events]}", flush=True)
    return cores


def _busy_s():
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.softirq


def peer(urls, minutes):
    import av
    import torch
    from transformers import AutoModel

    network, newest, stopped = AutoModel.from_pretrained("facebook/dinov2-small").eval(), {}, []

    def read(name, url):
        with av.open(url, options={"rtsp_transport": "tcp"}) as container:
            for frame in container.decode(video=0):
                newest[name] = frame
                if stopped:
                    return

    threads = [threading.Thread(target=read, args=each) for each in urls.items()]
    for thread in threads:
        thread.start()
    services.eventually(lambda: len(newest) == len(urls))
    began_s, cpu_s, turns = time.monotonic(), time.process_time(), 0
    while (took_s := time.monotonic() - began_s) < 60 * minutes:
        for name in urls:
            pixels = newest[name].to_ndarray(width=224, height=224, format="rgb24") / np.float32(
                255
            )
            with torch.inference_mode():
                network(pixel_values=torch.from_numpy(pixels).permute(2, 0, 1)[None])
        turns += 1
        time.sleep(max(0, began_s + turns - time.monotonic()))
    cpu_s = time.process_time() - cpu_s
    stopped.append(True)
    for thread in threads:
        thread.join()
    print(f"The plain loop: a look every {took_s / turns:.2f} s, on {cpu_s / took_s:.2f} cores")
    return cpu_s / took_s


if __name__ == "__main__":
    minutes, peer_minutes = (
        float(word) for word in [*sys.argv[2:], *["20", "1"][len(sys.argv) - 2 :]]
    )
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        server, urls = stack.enter_context(services.rtsp_server(Path(name))), {}
        for camera, clip in make_clips(Path(sys.argv[1]), Path(name)).items():
            stack.enter_context(services.publisher(server, camera, clip))
            login = f"viewer:{quote(services.RTSP_PASSWORD, safe='')}"
            urls[camera] = f"rtsp://{login}@127.0.0.1:{server.port}/{camera}"
        used = ours(urls, Path(name), minutes)
        ratio = used / peer(urls, peer_minutes)
        print(f"On {os.cpu_count()} cores, fedfire takes {ratio:.2f} of its CPU.")
