import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.framework.recipes.locks.InterProcessReadWriteLock;
import org.apache.curator.retry.RetryOneTime;

/** Takes and releases Curator's locks on one path, as lines such as "try read" ask. */
public class Locker {
    public static void main(String[] args) throws Exception {
        var client = CuratorFrameworkFactory.newClient(args[0], new RetryOneTime(100));
        client.start();
        var readWrite = new InterProcessReadWriteLock(client, args[1]);
        Map<String, InterProcessMutex> locks =
            Map.of("mutex", new InterProcessMutex(client, args[1]), "read", readWrite.readLock(), "write", readWrite.writeLock());
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var words = line.split(" ");
            var lock = locks.get(words[1]);
            if (words[0].equals("try")) {
                System.out.println(lock.acquire(0, TimeUnit.SECONDS));
            } else {
                lock.release();
                System.out.println(true);
            }
        }
    }
}
