"""Logging in and out."""

from fastapi import APIRouter, Response

from fedfire.console.context import Visit, go_to
from fedfire.console.sessions import Wait

routes = APIRouter()


@routes.get("/login")
def login_page(visit: Visit) -> Response:
    return go_to("/") if visit.request.state.session else visit.page("login", complaint=None)


@routes.post("/login")
def log_in(visit: Visit) -> Response:
    request, guard = visit.request, visit.desk.guard
    try:
        address = request.client.host if request.client else ""
        token = guard.door.log_in(address, visit.form.get("password", ""))
    except Wait as wait:
        page = visit.page("login", 429, complaint=visit.words("wait", seconds=wait.seconds))
        page.headers["Retry-After"] = str(wait.seconds)
        return page
    if not token:
        return visit.page("login", 401, complaint=visit.words("wrong password"))
    # Behind a proxy, only the browser knows that it speaks TLS.
    secure = request.headers.get("origin", request.url.scheme).startswith("https")
    response = go_to("/")
    response.set_cookie(guard.cookie, token, httponly=True, secure=secure)
    return response


@routes.post("/logout")
def log_out(visit: Visit) -> Response:
    guard = visit.desk.guard
    guard.door.log_out(visit.request.cookies[guard.cookie])
    response = go_to("/login")
    response.delete_cookie(guard.cookie)
    return response
