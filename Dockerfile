FROM python:3.12-slim
COPY . /src
RUN pip install --no-cache-dir /src && rm -r /src && useradd --create-home visword && install -d -o visword /cache
USER visword
ENV VISWORD_CACHE=/cache NUMBA_CACHE_DIR=/cache/numba
ENTRYPOINT ["visword"]
