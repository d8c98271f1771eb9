onmessage = ({ data: milliseconds }) => setInterval(() => postMessage(null), milliseconds);
