"""Cameras on loopback that behave as real ones do: odd certificates, logins and streams."""

import datetime
import hashlib
import re
import socket
import socketserver
import ssl
import threading
from contextlib import closing, contextmanager, suppress
from itertools import islice
from urllib.request import parse_http_list, parse_keqv_list

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256

from fedfire.watch.capture.streams import frames_from
from tests.support.services import PASSWORD, Process, WebServer, free_port, program


def first_frames(camera, count=1):
    with closing(frames_from(camera)) as frames:
        return [frame for frame, _ in islice(frames, count)]


class Certificate:
    """Self-signed, unless it has an issuer."""

    def __init__(self, file, name="IP Camera", issuer=None, expired=False):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        signer = issuer or self
        made = x509.CertificateBuilder(
            *(signer.name, self.name, self.key.public_key(), x509.random_serial_number()),
            *(datetime.datetime(2001, 1, 1), datetime.datetime(2002 if expired else 2099, 1, 1)),
        )
        made = made.add_extension(x509.BasicConstraints(not issuer, None), True)
        made = made.sign(signer.key, SHA256())
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        self.file, self.key_file = file, file.with_suffix(".key")
        self.file.write_bytes(made.public_bytes(pem))
        self.key_file.write_bytes(
            self.key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
        )
        self.fingerprint = made.fingerprint(SHA256()).hex(":").upper()


class SecureWebServer(WebServer):
    """`certificate` may be changed between connections."""

    def __init__(self, answer, certificate):
        self.certificate = certificate
        super().__init__(answer)

    def get_request(self):
        connection, peer = super().get_request()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate.file, self.certificate.key_file)
        return context.wrap_socket(connection, server_side=True), peer


class DigestCheck:
    """It takes the user `viewer` with `PASSWORD`, and counts the logins that fail."""

    def __init__(self, *algorithms, qop=True):
        self.failures = 0
        asked = 'Digest realm="cam, \\"1\\"", nonce="n0", opaque="o"' + ', qop="auth"' * qop
        self.challenges = [f"{asked}, algorithm={name}" for name in algorithms]

    def admits(self, method, target, header):
        if not header:
            return False
        said = parse_keqv_list(parse_http_list(header.removeprefix("Digest ")))
        algorithm = said["algorithm"].removesuffix("-sess")
        name = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}[algorithm]

        def hashed(text):
            return hashlib.new(name, text.encode()).hexdigest()

        key = hashed(f'viewer:cam, "1":{PASSWORD}')
        if algorithm != said["algorithm"]:
            key = hashed(f"{key}:n0:{said['cnonce']}")
        counted = f"{said['nc']}:{said['cnonce']}:auth:" if "qop" in said else ""
        expected = hashed(f"{key}:n0:{counted}{hashed(f'{method}:{target}')}")
        is_right = (said["response"], said["uri"], said["opaque"]) == (expected, target, "o")
        self.failures += not is_right
        return is_right


def open_rtsp_server(folder, transport="tcp", certificate=None):
    """With no login. A certificate adds RTSPS on `secure_port`."""
    port, secure_port, file = free_port(), free_port(), folder / "mediamtx.yml"
    settings = f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [{transport}]\n"
    if transport == "udp":
        rtp = _free_udp_pair()
        settings += f"rtpAddress: 127.0.0.1:{rtp}\nrtcpAddress: 127.0.0.1:{rtp + 1}\n"
    if certificate:
        settings += (
            f"rtspEncryption: optional\nrtspsAddress: 127.0.0.1:{secure_port}\n"
            f"rtspServerCert: {certificate.file}\nrtspServerKey: {certificate.key_file}\n"
        )
    file.write_text(f"{settings}rtmp: no\nhls: no\nwebrtc: no\nsrt: no\npaths:\n  all_others:\n")
    server = Process(program("mediamtx"), file, port=port, cwd=folder)
    server.secure_port = secure_port
    return server


def _free_udp_pair():
    while True:
        port = free_port() // 2 * 2
        rtp, rtcp = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        with suppress(OSError), rtp, rtcp:
            rtp.bind(("127.0.0.1", port))
            rtcp.bind(("127.0.0.1", port + 1))
            return port


@contextmanager
def rtsp_front(port, refusal):
    """Passes requests to the server at `port`, but for those that `refusal` gives a reply to."""

    class Front(socketserver.StreamRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                threading.Thread(target=self.pass_back, args=[server], daemon=True).start()
                while first := self.rfile.read(1):
                    if first == b"$":
                        self.rfile.read(int.from_bytes(self.rfile.read(3)[1:]))
                        continue
                    text = first.decode()
                    while not text.endswith("\r\n\r\n") and (line := self.rfile.readline()):
                        text += line.decode()
                    if reply := refusal(text):
                        number = re.search(r"CSeq: \d+", text)[0]
                        self.wfile.write(f"RTSP/1.0 {reply}\r\n{number}\r\n\r\n".encode())
                    else:
                        server.sendall(re.sub(r"Authorization: .*\n", "", text).encode())
                server.shutdown(socket.SHUT_RDWR)

        def pass_back(self, server):
            with suppress(OSError):
                while data := server.recv(2**16):
                    self.connection.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Front) as front:
        front.daemon_threads = True
        threading.Thread(target=front.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"127.0.0.1:{front.server_address[1]}"
        finally:
            front.shutdown()


def asking_for(check):
    """A refusal for `rtsp_front`."""

    def refusal(request):
        header = re.search(r"Authorization: (.*)\r", request)
        if check.admits(*request.split()[:2], header and header[1]):
            return None
        return "\r\nWWW-Authenticate: ".join(["401 Unauthorized", *check.challenges])

    return refusal
