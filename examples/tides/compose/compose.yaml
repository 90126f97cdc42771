# skerry apply -f examples/tides/compose --wait
# The board copies a page from the gauge, which it finds by name, and serves it at http://NODE:8081/.
# Only the board reaches the gauge, and the gauge reaches nothing else.
name: tides
services:
  tide_gauge:
    image: busybox:1.37
    command: [sh, -c, 'trap exit TERM; echo high water > /tmp/index.html; httpd -f -p 8000 -h /tmp & wait']
    expose: [8000]
    networks: [quay]
  board:
    image: busybox:1.37
    command: [sh, -c, 'trap exit TERM; httpd -p 80 -h /tmp; while :; do timeout 2 wget -q -O /tmp/new http://tide_gauge:8000/ && mv /tmp/new /tmp/index.html; sleep 2 & wait; done']
    ports:
      - 8081:80
    networks: [default, quay]
    healthcheck:
      test: [CMD, test, -s, /tmp/index.html]
      interval: 1s
      retries: 20
networks:
  quay: {internal: true}
